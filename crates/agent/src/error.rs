//! One message with cause and remedy, and the status to exit with.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub message: String,
    pub status: u8,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), status: 1 }
    }

    pub fn usage(message: impl Into<String>) -> Error {
        Error { message: message.into(), status: 2 }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<lexopt::Error> for Error {
    fn from(error: lexopt::Error) -> Error {
        Error::usage(format!("{error}; see --help"))
    }
}
