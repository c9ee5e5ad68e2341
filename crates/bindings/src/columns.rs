//! Columns that cross between Rust and Python as NumPy arrays, masked where a value is unknown.

use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A column that may hold nulls.
pub struct Nullable<T> {
    values: Vec<T>,
    nulls: Vec<bool>,
}

impl<T> Default for Nullable<T> {
    fn default() -> Self {
        Self { values: Vec::new(), nulls: Vec::new() }
    }
}

impl<T: Element + Copy + Default> Nullable<T> {
    pub fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), nulls: Vec::with_capacity(rows) }
    }

    #[inline]
    pub fn extend(&mut self, values: impl Iterator<Item = Option<T>> + Clone) {
        self.values.extend(values.clone().map(Option::unwrap_or_default));
        self.nulls.extend(values.map(|value| value.is_none()));
    }

    pub fn into_array(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        py.import("numpy.ma")?.call_method1(
            "MaskedArray",
            (self.values.into_pyarray(py), self.nulls.into_pyarray(py)),
        )
    }
}

/// Builds a table, a column at a time, from a slice of records.
pub struct Table<'a, 'py, R> {
    records: &'a [R],
    pub columns: Bound<'py, PyDict>,
}

impl<'a, 'py, R> Table<'a, 'py, R> {
    pub fn new(py: Python<'py>, records: &'a [R]) -> Self {
        Self { records, columns: PyDict::new(py) }
    }

    pub fn number<T: Element + Copy + Default>(
        &self,
        name: &str,
        value: impl Fn(&R) -> Option<T>,
    ) -> PyResult<()> {
        let mut column = Nullable::default();
        column.extend(self.records.iter().map(&value));
        self.columns.set_item(name, column.into_array(self.columns.py())?)
    }

    /// A column without nulls.
    pub fn plain<T: Element>(&self, name: &str, value: impl Fn(&R) -> T) -> PyResult<()> {
        let values: Vec<T> = self.records.iter().map(value).collect();
        self.columns.set_item(name, values.into_pyarray(self.columns.py()))
    }

    pub fn text<T: for<'p> IntoPyObject<'p>>(
        &self,
        name: &str,
        value: impl Fn(&R) -> T,
    ) -> PyResult<()> {
        let values: Vec<T> = self.records.iter().map(value).collect();
        let numpy = self.columns.py().import("numpy")?;
        self.columns.set_item(name, numpy.call_method1("array", (values, "object"))?)
    }
}

/// A column of a query's result, which is a masked array if it holds nulls.
pub fn read<T: Element + Copy>(
    columns: &Bound<'_, PyDict>,
    name: &str,
) -> PyResult<Vec<Option<T>>> {
    let masked = columns.py().import("numpy.ma")?;
    let column = columns.as_any().get_item(name)?;
    let values: PyReadonlyArray1<'_, T> = masked.call_method1("getdata", (&column,))?.extract()?;
    let nulls: PyReadonlyArray1<'_, bool> =
        masked.call_method1("getmaskarray", (&column,))?.extract()?;
    Ok(values
        .as_array()
        .iter()
        .zip(nulls.as_array())
        .map(|(&value, &null)| (!null).then_some(value))
        .collect())
}
