//! Renders a workbook with rust_xlsxwriter. `utils/worksheet.py` documents the fields.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString};
use rust_xlsxwriter::{
    DataValidation, DocProperties, ExcelDateTime, Format, FormatAlign, FormatBorder, FormatUnderline, Note, Workbook,
    Worksheet, XlsxError,
};

/// The most characters that a cell holds.
const MAX_TEXT_LENGTH: usize = 32_767;
/// A note's text shares that limit with its author's name.
const MAX_NOTE_LENGTH: usize = 32_000;
const NOTE_WIDTH_PIXELS: u32 = 340;
const NOTE_HEIGHT_PIXELS: u32 = 120;

/// A value that `_convert_cell` returns.
enum Cell {
    Empty,
    Number(f64),
    Text(String),
    Boolean(bool),
    /// Excel's serial number of a date.
    Date(f64),
}

impl<'py> FromPyObject<'_, 'py> for Cell {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(if value.is_none() {
            Self::Empty
        } else if let Ok(number) = value.cast::<PyFloat>() {
            match number.value() {
                number if number.is_nan() => Self::Empty,
                number if number.is_infinite() => Self::Text(number.to_string()),
                number => Self::Number(number),
            }
        } else if let Ok(text) = value.cast::<PyString>() {
            match truncate_text(&text.to_string_lossy(), MAX_TEXT_LENGTH) {
                "" => Self::Empty,
                text => Self::Text(text.to_owned()),
            }
        } else if let Ok(boolean) = value.cast::<PyBool>() {
            Self::Boolean(boolean.is_true())
        } else {
            Self::Date(value.getattr("serial_number")?.extract()?)
        })
    }
}

fn truncate_text(text: &str, max_length: usize) -> &str {
    if text.len() <= max_length {
        return text;
    }
    &text[..text.char_indices().nth(max_length).map_or(text.len(), |(index, _)| index)]
}

#[derive(FromPyObject, PartialEq, Eq, Hash)]
struct Style {
    is_bold: bool,
    is_italic: bool,
    is_underlined: bool,
    is_struck_out: bool,
    is_wrapped: bool,
    is_top_aligned: bool,
    is_right_aligned: bool,
    has_bottom_border: bool,
    border_color: Option<u32>,
    fill_color: Option<u32>,
    number_format: Option<String>,
}

impl Style {
    fn create_format(&self) -> Format {
        type Setter = fn(Format) -> Format;
        let settings: [(bool, Setter); _] = [
            (self.is_bold, Format::set_bold),
            (self.is_italic, Format::set_italic),
            (self.is_underlined, |format| format.set_underline(FormatUnderline::Single)),
            (self.is_struck_out, Format::set_font_strikethrough),
            (self.is_wrapped, Format::set_text_wrap),
            (self.is_top_aligned, |format| format.set_align(FormatAlign::Top)),
            // The indent keeps a heading clear of the filter's button.
            (self.is_right_aligned, |format| format.set_align(FormatAlign::Right).set_indent(2)),
            (self.has_bottom_border, |format| format.set_border_bottom(FormatBorder::Thin)),
        ];
        let mut format =
            settings.iter().filter(|(is_set, _)| *is_set).fold(Format::new(), |format, (_, set)| set(format));
        if let Some(color) = self.border_color {
            format = format.set_border(FormatBorder::Thin).set_border_color(color);
        }
        if let Some(color) = self.fill_color {
            format = format.set_background_color(color);
        }
        self.number_format.iter().fold(format, Format::set_num_format)
    }
}

#[derive(FromPyObject)]
struct Column {
    values: Vec<Cell>,
    style: Option<Style>,
    width: f64,
    is_hidden: bool,
    choices: Vec<String>,
}

#[derive(FromPyObject)]
struct Sheet {
    name: String,
    columns: Vec<Column>,
    cells: Vec<(u32, u16, Cell, Option<Style>)>,
    notes: Vec<(u32, u16, Cell)>,
    row_heights: Vec<(u32, f64)>,
    table_row_count: Option<u32>,
}

impl Sheet {
    fn fill_worksheet(self, worksheet: &mut Worksheet) -> Result<(), XlsxError> {
        worksheet.set_name(self.name)?.set_landscape().set_print_fit_to_pages(1, 0);
        if let Some(row_count) = self.table_row_count {
            let last_column = self.columns.len().saturating_sub(1) as u16;
            worksheet.set_freeze_panes(1, 0)?.set_repeat_rows(0, 0)?.autofilter(0, 0, row_count, last_column)?;
        }
        for (index, column) in (0..).zip(self.columns) {
            worksheet.set_column_width(index, column.width)?;
            if column.is_hidden {
                worksheet.set_column_hidden(index)?;
            }
            if !column.choices.is_empty() {
                let validation = DataValidation::new().allow_list_strings(&column.choices)?;
                worksheet.add_data_validation(1, index, column.values.len().max(1) as u32, index, &validation)?;
            }
            let format = column.style.as_ref().map(Style::create_format);
            for (row, cell) in (1..).zip(column.values) {
                write_cell(worksheet, row, index, cell, format.as_ref())?;
            }
        }
        let mut formats = HashMap::new();
        for (row, column, cell, style) in self.cells {
            let format = style.map(|style| &*formats.entry(style).or_insert_with_key(Style::create_format));
            write_cell(worksheet, row, column, cell, format)?;
        }
        for (row, column, cell) in self.notes {
            if let Cell::Text(text) = cell {
                let note =
                    Note::new(truncate_text(&text, MAX_NOTE_LENGTH)).set_author("geosieve").add_author_prefix(false);
                worksheet.insert_note(
                    row,
                    column,
                    &note.set_width(NOTE_WIDTH_PIXELS).set_height(NOTE_HEIGHT_PIXELS),
                )?;
            }
        }
        self.row_heights.into_iter().try_for_each(|(row, height)| worksheet.set_row_height(row, height).map(drop))
    }
}

fn write_cell(
    sheet: &mut Worksheet,
    row: u32,
    column: u16,
    cell: Cell,
    format: Option<&Format>,
) -> Result<(), XlsxError> {
    match (cell, format) {
        (Cell::Empty, None) => return Ok(()),
        (Cell::Empty, Some(format)) => sheet.write_blank(row, column, format),
        (Cell::Number(number), None) => sheet.write_number(row, column, number),
        (Cell::Number(number), Some(format)) => sheet.write_number_with_format(row, column, number, format),
        (Cell::Text(text), None) => sheet.write_string(row, column, text),
        (Cell::Text(text), Some(format)) => sheet.write_string_with_format(row, column, text, format),
        (Cell::Boolean(boolean), None) => sheet.write_boolean(row, column, boolean),
        (Cell::Boolean(boolean), Some(format)) => sheet.write_boolean_with_format(row, column, boolean, format),
        (Cell::Date(serial_number), format) => {
            let format = format.cloned().unwrap_or_default().set_num_format("yyyy-mm-dd hh:mm:ss");
            sheet.write_number_with_format(row, column, serial_number, &format)
        }
    }
    .map(drop)
}

/// Returns the content of the `.xlsx` file, which it builds with the GIL released.
#[pyfunction]
fn render_workbook(py: Python<'_>, title: &Bound<'_, PyString>, sheets: Vec<Sheet>) -> PyResult<Vec<u8>> {
    let properties = DocProperties::new().set_title(title.to_string_lossy());
    let render = move || {
        let mut workbook = Workbook::new();
        workbook.set_zip_compression_level(3);
        // A fixed date makes a rerun give the same bytes.
        workbook.set_properties(&properties.set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?));
        sheets.into_iter().try_for_each(|sheet| sheet.fill_worksheet(workbook.add_worksheet()))?;
        workbook.save_to_buffer()
    };
    py.detach(render).map_err(|error| PyValueError::new_err(format!("cannot write the workbook: {error}")))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(render_workbook, module)?)
}
