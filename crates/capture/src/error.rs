use std::{fmt, io};

/// Why an input cannot be read at all. The caller knows the file's name and adds it.
#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    Empty,
    NotACapture,
    /// A format that we recognise and do not read.
    Unsupported {
        format: &'static str,
        remedy: &'static str,
    },
    /// Damage before the first frame. Later damage ends the reading: see `Reader::damage`.
    Corrupt(String),
    LibpcapMissing,
    /// libpcap's complaint about a filter expression.
    Filter(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(cause) => {
                write!(f, "cannot be read: {cause}; check the path and its permissions")
            }
            Self::Empty => write!(f, "is empty; check that the capture ran and was saved"),
            Self::NotACapture => write!(
                f,
                "is not a capture (pcap, pcapng, snoop or ERF), tcptrace output or a qlog; \
                 if Wireshark opens it, convert it with `editcap -F pcapng`"
            ),
            Self::Unsupported { format, remedy } => write!(f, "is {format}; {remedy}"),
            Self::Corrupt(cause) => {
                write!(f, "has no readable frame: {cause}; copy or capture it again")
            }
            Self::LibpcapMissing => write!(
                f,
                "a filter needs libpcap, which was not found; \
                 install it (libpcap0.8 on Debian and Ubuntu, libpcap elsewhere)"
            ),
            Self::Filter(cause) => write!(f, "bad filter: {cause}; see `man pcap-filter`"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io(cause) => Some(cause),
            _ => None,
        }
    }
}
