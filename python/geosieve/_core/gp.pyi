from typing import final

from geosieve.utils.array_types import FloatArray

__all__ = ["Smoothed", "TiltedMoments", "integrate_likelihood", "smooth"]

@final
class Smoothed:
    @property
    def mean(self) -> FloatArray: ...
    @property
    def variance(self) -> FloatArray: ...
    @property
    def log_evidence(self) -> float: ...
    @property
    def gradient(self) -> FloatArray: ...
    @property
    def information(self) -> FloatArray: ...
    @property
    def disturbance(self) -> FloatArray: ...
    @property
    def expected_disturbance(self) -> FloatArray: ...

@final
class TiltedMoments:
    @property
    def probability(self) -> FloatArray: ...
    @property
    def log_density(self) -> FloatArray: ...
    @property
    def site_variance(self) -> FloatArray: ...
    @property
    def g_score(self) -> FloatArray: ...
    @property
    def g_information(self) -> FloatArray: ...

def smooth(
    *,
    x: FloatArray,
    site_mean: FloatArray,
    site_precision: FloatArray,
    roughness: FloatArray | None,
    jump_variance: FloatArray | None,
    order: int,
    length: float,
    variance: float,
    offset_variance: float,
) -> Smoothed: ...
def integrate_likelihood(
    *,
    residual: FloatArray,
    f_variance: FloatArray,
    g_mean: FloatArray,
    g_variance: FloatArray,
    h_variance: FloatArray,
    log_outlier_density: FloatArray,
    outlier_weight: float,
    noise_floor: FloatArray,
) -> TiltedMoments: ...
