//! The loss models' likelihood.

use std::array::from_fn;

use numpy::ndarray::{Array2, ArrayView1, ArrayView2};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pathlens_likelihood::{Chain, Run, Sequence, knots};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<LossSequence>()?;
    module.add_function(wrap_pyfunction!(schedule_knots, module)?)
}

/// Calls a function that is generic in the number of states.
macro_rules! with_states {
    ($table:expr, $function:ident $arguments:tt) => {
        match $table.dim() {
            (2, 4) => Ok($function::<2> $arguments),
            (3, 5) => Ok($function::<3> $arguments),
            (4, 6) => Ok($function::<4> $arguments),
            (5, 7) => Ok($function::<5> $arguments),
            (6, 8) => Ok($function::<6> $arguments),
            _ => Err(PyValueError::new_err("a chain has 2 to 6 states")),
        }
    };
}

/// A chain crosses as a table with a row for each state: its step's probabilities, then those of
/// delivery and of loss. Expected counts come back in the same layout.
#[pyclass(frozen)]
struct LossSequence(Sequence);

#[pymethods]
impl LossSequence {
    #[new]
    fn new(
        packets: PyReadonlyArray1<u64>,
        steps_before_each: PyReadonlyArray1<u64>,
        lost: PyReadonlyArray1<bool>,
    ) -> PyResult<Self> {
        let runs =
            packets.as_slice()?.iter().zip(steps_before_each.as_slice()?).zip(lost.as_slice()?);
        Ok(Self(Sequence::new(runs.map(|((&packets, &steps_before_each), &lost)| Run {
            packets,
            steps_before_each,
            lost,
        }))))
    }

    fn expect<'py>(
        &self,
        start: PyReadonlyArray1<'py, f64>,
        table: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<(f64, Bound<'py, PyArray2<f64>>)> {
        let (py, start, table) = (start.py(), start.as_array(), table.as_array());
        let (log_likelihood, counts) =
            py.detach(|| with_states!(table, expect(&self.0, start, table)))?;
        Ok((log_likelihood, counts.into_pyarray(py)))
    }

    fn run_log_likelihoods<'py>(
        &self,
        start: PyReadonlyArray1<'py, f64>,
        table: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, start, table) = (start.py(), start.as_array(), table.as_array());
        Ok(py.detach(|| with_states!(table, by_run(&self.0, start, table)))?.into_pyarray(py))
    }

    fn states<'py>(
        &self,
        start: PyReadonlyArray1<'py, f64>,
        table: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, start, table) = (start.py(), start.as_array(), table.as_array());
        Ok(py.detach(|| with_states!(table, states(&self.0, start, table)))?.into_pyarray(py))
    }
}

fn chain<const K: usize>(start: ArrayView1<f64>, table: ArrayView2<f64>) -> Chain<K> {
    Chain {
        start: from_fn(|i| start[i]),
        step: from_fn(|i| from_fn(|j| table[[i, j]])),
        loss: from_fn(|i| table[[i, K + 1]]),
    }
}

fn expect<const K: usize>(
    sequence: &Sequence,
    start: ArrayView1<f64>,
    table: ArrayView2<f64>,
) -> (f64, Array2<f64>) {
    let expected = chain::<K>(start, table).expect(sequence);
    let counts = Array2::from_shape_fn(table.dim(), |(i, j)| match j.checked_sub(K) {
        None => expected.steps[i][j],
        Some(0) => expected.delivered[i],
        Some(_) => expected.lost[i],
    });
    (expected.log_likelihood, counts)
}

fn by_run<const K: usize>(
    sequence: &Sequence,
    start: ArrayView1<f64>,
    table: ArrayView2<f64>,
) -> Vec<f64> {
    chain::<K>(start, table).run_log_likelihoods(sequence)
}

fn states<const K: usize>(
    sequence: &Sequence,
    start: ArrayView1<f64>,
    table: ArrayView2<f64>,
) -> Array2<f64> {
    chain::<K>(start, table).states(sequence).into()
}

#[pyfunction]
fn schedule_knots<'py>(
    time_s: PyReadonlyArray1<'py, f64>,
    pinned: Vec<usize>,
    budget: usize,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let (py, times) = (time_s.py(), time_s.as_slice()?);
    Ok(py.detach(|| knots(times, &pinned, budget)).into_pyarray(py))
}
