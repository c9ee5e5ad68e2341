//! Segments as a Parquet file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::get_typed_column_reader;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::Int32Type;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::Type;
use pathlens_track::FlowId;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::columns::{Integer, Integers};
use crate::segment_rows::SegmentColumns;

/// Queries choose rows by these, and skip the row groups that their extremes rule out.
const SEARCHED_COLUMNS: [&str; 2] = ["flow_id", "time_ns"];

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(renumber_segments, module)?)
}

pub struct SegmentFile(SerializedFileWriter<File>);

impl SegmentFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let columns = SegmentColumns::default().into_columns();
        let fields = columns.iter().map(|(name, column)| field(name, column.kind()).map(Arc::new));
        let schema =
            Type::group_type_builder("segments").with_fields(fields.collect::<Result<_>>()?);
        // Within a flow, nearly every column changes little from one row to the next.
        let properties = WriterProperties::builder()
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::DELTA_BINARY_PACKED)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(usize::MAX)
            .set_write_batch_size(1 << 14);
        let properties = SEARCHED_COLUMNS.iter().fold(properties, |properties, &name| {
            properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk)
        });
        let (schema, properties) = (schema.build()?.into(), properties.build().into());
        Ok(Self(SerializedFileWriter::new(File::create(path)?, schema, properties)?))
    }

    /// As one row group, whose columns are encoded side by side.
    pub fn append(&mut self, segments: SegmentColumns) -> io::Result<()> {
        let columns = segments.into_columns().into_par_iter().enumerate().with_max_len(1);
        let chunks = columns.map(|(index, (_, column))| self.encode(index, &*column));
        let chunks: Vec<_> = chunks.collect::<Result<_>>()?;
        let mut group = self.0.next_row_group().map_err(cause)?;
        for (bytes, chunk) in chunks {
            group.append_column(&bytes, chunk).map_err(cause)?;
        }
        group.close().map(drop).map_err(cause)
    }

    pub fn close(self) -> io::Result<()> {
        self.0.close().map(drop).map_err(cause)
    }

    fn encode(&self, index: usize, column: &dyn Integers) -> Result<(Bytes, ColumnCloseResult)> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let mut writer = get_column_writer(
            self.0.schema_descr().column(index),
            self.0.properties().clone(),
            Box::new(SerializedPageWriter::new(&mut bytes)),
        );
        let levels = column.presence();
        match &mut writer {
            ColumnWriter::Int64ColumnWriter(it) => {
                it.write_batch(&column.wide(), levels.as_deref(), None)
            }
            ColumnWriter::Int32ColumnWriter(it) => {
                it.write_batch(&column.narrow(), levels.as_deref(), None)
            }
            _ => unreachable!("every field is an integer"),
        }?;
        let chunk = writer.close()?;
        Ok((bytes.into_inner()?.into(), chunk))
    }

    /// Only the first column, which holds the flows' ids, is decoded. The others are copied.
    fn append_renumbered(&mut self, source: &File, first_flow: FlowId) -> Result<()> {
        let reader = SerializedFileReader::new(source.try_clone()?)?;
        for (number, layout) in reader.metadata().row_groups().iter().enumerate() {
            let (rows, mut ids) = (layout.num_rows() as usize, Vec::new());
            get_typed_column_reader::<Int32Type>(
                reader.get_row_group(number)?.get_column_reader(0)?,
            )
            .read_records(rows, None, None, &mut ids)?;
            let ids: Vec<FlowId> = ids.into_iter().map(|id| id as FlowId + first_flow).collect();
            let (bytes, chunk) = self.encode(0, &ids)?;
            let mut group = self.0.next_row_group()?;
            group.append_column(&bytes, chunk)?;
            for column in &layout.columns()[1..] {
                let chunk = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: rows as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(source, chunk)?;
            }
            group.close()?;
        }
        Ok(())
    }
}

/// Copies a file of segments whose flows count from 0, so that they count from `first_flow`.
#[pyfunction]
fn renumber_segments(
    py: Python<'_>,
    source: PathBuf,
    target: PathBuf,
    first_flow: FlowId,
) -> io::Result<()> {
    py.detach(|| {
        let mut file = SegmentFile::create(&target)?;
        file.append_renumbered(&File::open(source)?, first_flow).map_err(cause)?;
        file.close()
    })
}

fn field(name: &str, Integer { bits, is_signed, is_nullable }: Integer) -> Result<Type> {
    Type::primitive_type_builder(name, if bits > 32 { Physical::INT64 } else { Physical::INT32 })
        .with_logical_type(Some(LogicalType::integer(bits, is_signed)))
        .with_repetition(if is_nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED })
        .build()
}

/// The system's own error where there is one, such as a full disk.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => other.into(),
    }
}
