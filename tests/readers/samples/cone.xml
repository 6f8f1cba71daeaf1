<?xml version="1.0" encoding="UTF-8"?>
<dispatchDataResponse xmlns="http://www.broservices.nl/xsd/dscpt/1.1"
    xmlns:brocom="http://www.broservices.nl/xsd/brocommon/3.0"
    xmlns:cptcommon="http://www.broservices.nl/xsd/cptcommon/1.1"
    xmlns:gml="http://www.opengis.net/gml/3.2" xmlns:swe="http://www.opengis.net/swe/2.0">
<dispatchDocument><CPT_O>
<brocom:broId>CPT1</brocom:broId>
<conePenetrometerSurvey>
<cptcommon:conePenetrationTest><cptcommon:cptResult>
<swe:encoding><swe:TextEncoding decimalSeparator="." tokenSeparator="," blockSeparator=";"/></swe:encoding>
<cptcommon:values>0.02,1.0,0.01;0.04,-999999,0.02;0.06,3.0,-999999;0.08,4.0,0.04;</cptcommon:values>
</cptcommon:cptResult></cptcommon:conePenetrationTest>
<cptcommon:parameters>
<cptcommon:penetrationLength>ja</cptcommon:penetrationLength>
<cptcommon:coneResistance>ja</cptcommon:coneResistance>
<cptcommon:localFriction>ja</cptcommon:localFriction>
</cptcommon:parameters>
</conePenetrometerSurvey>
</CPT_O></dispatchDocument>
</dispatchDataResponse>
