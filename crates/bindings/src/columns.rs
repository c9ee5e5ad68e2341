//! Columns that cross between Rust and Python as NumPy arrays, masked where a value is unknown.

use foldhash::HashMap;
use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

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

    /// Without a branch, which nulls that come at random would defeat.
    fn without_nulls<V: Copy>(&self, mut values: Vec<V>) -> Vec<V> {
        let mut kept = 0;
        for (row, &is_null) in self.nulls.iter().enumerate() {
            values[kept] = values[row];
            kept += usize::from(!is_null);
        }
        values.truncate(kept);
        values
    }

    /// Masked only if it must be, like a query's columns: a mask costs more than a small batch.
    pub fn into_array(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        if !self.nulls.contains(&true) {
            return Ok(self.values.into_pyarray(py).into_any());
        }
        py.import("numpy.ma")?.call_method1(
            "MaskedArray",
            (self.values.into_pyarray(py), self.nulls.into_pyarray(py)),
        )
    }
}

#[derive(Clone, Copy)]
pub struct Integer {
    pub bits: i8,
    pub is_signed: bool,
    pub is_nullable: bool,
}

/// A column of any integer type, for NumPy or for Parquet.
pub trait Integers: Send {
    fn kind(&self) -> Integer;
    /// 1 for each row with a value and 0 for each without, if there can be any.
    fn presence(&self) -> Option<Vec<i16>>;
    /// The values without the nulls.
    fn wide(&self) -> Vec<i64>;
    fn narrow(&self) -> Vec<i32>;
    fn into_numpy(self: Box<Self>, py: Python<'_>) -> PyResult<Bound<'_, PyAny>>;
}

impl<T: Element + Copy + Into<i64> + TryFrom<i64>> Integers for Vec<T> {
    fn kind(&self) -> Integer {
        let (bits, is_signed) = (8 * size_of::<T>() as i8, T::try_from(-1).is_ok());
        Integer { bits, is_signed, is_nullable: false }
    }

    fn presence(&self) -> Option<Vec<i16>> {
        None
    }

    fn wide(&self) -> Vec<i64> {
        self.iter().map(|&value| value.into()).collect()
    }

    fn narrow(&self) -> Vec<i32> {
        self.iter().map(|&value| value.into() as i32).collect()
    }

    fn into_numpy(self: Box<Self>, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        Ok(self.into_pyarray(py).into_any())
    }
}

impl<T: Element + Copy + Default + Into<i64> + TryFrom<i64>> Integers for Nullable<T> {
    fn kind(&self) -> Integer {
        Integer { is_nullable: true, ..self.values.kind() }
    }

    fn presence(&self) -> Option<Vec<i16>> {
        Some(self.nulls.iter().map(|&is_null| (!is_null).into()).collect())
    }

    fn wide(&self) -> Vec<i64> {
        self.without_nulls(self.values.wide())
    }

    fn narrow(&self) -> Vec<i32> {
        self.without_nulls(self.values.narrow())
    }

    fn into_numpy(self: Box<Self>, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        self.into_array(py)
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

    /// Text that takes few values, each of which then needs only one object.
    pub fn label<L: Into<Option<&'static str>>>(
        &self,
        name: &str,
        value: impl Fn(&R) -> L,
    ) -> PyResult<()> {
        let (py, mut objects) = (self.columns.py(), HashMap::default());
        let object = |label: Option<&'static str>| {
            let made = || label.map_or(py.None(), |it| PyString::new(py, it).into_any().unbind());
            objects.entry(label).or_insert_with(made).clone_ref(py)
        };
        let values: Vec<_> = self.records.iter().map(|it| value(it).into()).map(object).collect();
        self.columns.set_item(name, values.into_pyarray(py))
    }

    pub fn text<T: for<'p> IntoPyObject<'p>>(
        &self,
        name: &str,
        value: impl Fn(&R) -> T,
    ) -> PyResult<()> {
        let py = self.columns.py();
        let values = self.records.iter().map(|record| value(record).into_py_any(py));
        self.columns.set_item(name, values.collect::<PyResult<Vec<_>>>()?.into_pyarray(py))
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
