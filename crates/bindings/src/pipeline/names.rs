//! What packets say of names: lookups become rows, and a ClientHello's name awaits its connection.

use std::collections::HashMap;
use std::mem::take;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, PoisonError};

use pathlens_capture::{Endpoint, Naming, Packet};
use pathlens_track::{Connection, Lookups};

use super::Message;
use super::batches::BATCH_RECORDS;

/// By client and server: the frame and the name of each hello whose connection has not ended.
type ByEnds = HashMap<(Endpoint, Endpoint), Vec<(u64, String)>>;

/// The reading stage fills it, and is always ahead of the stage that takes from it.
#[derive(Clone, Default)]
pub struct Hellos(Arc<Mutex<ByEnds>>);

impl Hellos {
    pub fn take_name(&self, connection: &Connection) -> Option<String> {
        let ends = (connection.client.endpoint, connection.server.endpoint);
        let mut by_ends = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (own, later): (Vec<_>, Vec<_>) =
            by_ends.remove(&ends)?.into_iter().partition(|(frame, _)| *frame <= connection.last.0);
        if !later.is_empty() {
            by_ends.insert(ends, later);
        }
        own.into_iter().find(|(frame, _)| *frame >= connection.first.0).map(|(_, name)| name)
    }
}

pub struct Names {
    lookups: Lookups,
    hellos: Hellos,
    messages: SyncSender<Message>,
}

impl Names {
    pub fn new(hellos: Hellos, messages: SyncSender<Message>) -> Self {
        Self { lookups: Lookups::default(), hellos, messages }
    }

    pub fn add(&mut self, packet: &Packet, naming: Naming) {
        match naming {
            Naming::Dns(message) => {
                self.lookups.add(packet, message);
                self.send_at_least(BATCH_RECORDS);
            }
            Naming::Hello(name) => {
                let mut by_ends = self.hellos.0.lock().unwrap_or_else(PoisonError::into_inner);
                by_ends.entry((packet.src, packet.dst)).or_default().push((packet.frame, name));
            }
        }
    }

    pub fn close(mut self) {
        self.lookups.finish();
        self.send_at_least(1);
    }

    /// If nobody listens any more, the other stages notice that too, and stop the reading.
    fn send_at_least(&mut self, count: usize) {
        if self.lookups.done.len() >= count {
            self.messages.send(Message::Lookups(take(&mut self.lookups.done))).ok();
        }
    }
}
