//! What one datagram held, as far as its connection as a whole is concerned.

use pathlens_capture::{Level, Quic, QuicFrame, Seal};

#[derive(Debug, Default)]
pub struct Contents {
    levels: [bool; 4],
    /// Why its 1-RTT packet could not be opened.
    pub seal: Option<Seal>,
    pub closes: bool,
    pub transport_error: Option<i64>,
    pub refuses_version: bool,
}

impl Contents {
    pub fn of(said: &[Quic]) -> Self {
        let mut contents = Self::default();
        for said in said {
            match *said {
                Quic::Sealed { level, seal } => {
                    contents.levels[level as usize] = true;
                    contents.seal = (level == Level::OneRtt).then_some(seal);
                }
                Quic::Frame { level, frame, .. } => {
                    contents.levels[level as usize] = true;
                    if let QuicFrame::Close { transport_error } = frame {
                        contents.closes = true;
                        contents.transport_error = transport_error.filter(|&code| code != 0);
                    }
                }
                Quic::VersionNegotiation => contents.refuses_version = true,
                Quic::Limits(_) => {}
            }
        }
        contents
    }

    pub fn has(&self, level: Level) -> bool {
        self.levels[level as usize]
    }
}

/// The packets that may hold an application's data, each with its number.
pub fn application_packets(
    said: &[Quic],
) -> impl Iterator<Item = (i64, impl Iterator<Item = QuicFrame> + Clone)> {
    fn numbered(said: &Quic) -> Option<(i64, QuicFrame)> {
        match *said {
            Quic::Frame { level: Level::ZeroRtt | Level::OneRtt, number, frame } => {
                Some((number, frame))
            }
            _ => None,
        }
    }
    let number = |said: &Quic| numbered(said).map(|(number, _)| number);
    said.chunk_by(move |one, next| number(one) == number(next)).filter_map(move |packet| {
        Some((number(&packet[0])?, packet.iter().filter_map(numbered).map(|(_, frame)| frame)))
    })
}
