//! A bounded channel whose items come back empty, so that their storage is used again.

use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

pub struct Feed<T>(SyncSender<T>, Receiver<T>);
pub struct Outlet<T>(Receiver<T>, Sender<T>);

pub fn conveyor<T>(queued_items: usize) -> (Feed<T>, Outlet<T>) {
    let ((forth, items), (back, spares)) = (sync_channel(queued_items), channel());
    (Feed(forth, spares), Outlet(items, back))
}

impl<T: Default> Feed<T> {
    pub fn spare(&self) -> T {
        self.1.try_recv().unwrap_or_default()
    }

    /// Returns false if nobody is listening any more.
    pub fn send(&self, item: T) -> bool {
        self.0.send(item).is_ok()
    }
}

impl<T> Outlet<T> {
    /// Takes items until there are no more, or `take` returns false.
    pub fn drain(self, mut take: impl FnMut(&mut T) -> bool) {
        for mut item in self.0 {
            if !take(&mut item) {
                return;
            }
            self.1.send(item).ok();
        }
    }
}
