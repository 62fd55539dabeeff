//! What can go wrong with the history's store.

use std::io;

use plimsoll_engine::history::reader::HistoryProblem;
use rusqlite::ErrorCode;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Only the position is given, because serde's message may quote the data.
    #[error("a record cannot be parsed, at column {}", .0.column())]
    Json(#[from] serde_json::Error),
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it is from a newer release (format {0}); upgrade Plimsoll, or pass another --data-dir")]
    NewerFormat(usize),
    #[error("neither XDG_STATE_HOME nor HOME is set; pass --data-dir")]
    NoDirectory,
    #[error("its limit is too low to hold even the present; raise --max-history-size")]
    LimitTooLow,
    #[error("its last entry is dated {0}, which is in the future; correct the clock, or move the file away")]
    ClockBehind(String),
}

impl StoreError {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
            || matches!(self.sqlite_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    pub fn problem(&self) -> HistoryProblem {
        match self {
            Self::NewerFormat(_) => HistoryProblem::NewerFormat,
            Self::LimitTooLow => HistoryProblem::LimitTooLow,
            Self::ClockBehind(_) => HistoryProblem::ClockBehind,
            Self::Io(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                HistoryProblem::DiskFull
            }
            _ if self.sqlite_code() == Some(ErrorCode::DiskFull) => HistoryProblem::DiskFull,
            _ => HistoryProblem::NotWritable,
        }
    }

    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}
