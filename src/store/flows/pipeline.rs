//! Reads one large log on several threads: one inflates it, one parses it, and the caller's takes its records.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use super::interpreter::RecordSink;
use super::layout::LogRecord;
use super::log::{self, Inflating, LogError};
use super::source::Log;

/// Waking a thread is slow, so each is handed much at a time.
const RECORDS_AT_ONCE: usize = 4096;
const BYTES_AT_ONCE: usize = 512 << 10;
const QUEUE_LENGTH: usize = 8;

/// Sends records to another thread.
struct ChannelSink {
    batch: Vec<LogRecord>,
    sender: SyncSender<Vec<LogRecord>>,
}

/// Reads the chunks that another thread sends.
struct ChannelReader {
    chunk: Cursor<Vec<u8>>,
    chunks: Receiver<io::Result<Vec<u8>>>,
}

/// It gives the same result as [`log::read`].
pub fn read(log: &Log, sink: &mut impl RecordSink) -> Result<u64, LogError> {
    let (sender, batches) = sync_channel(QUEUE_LENGTH);
    thread::scope(|scope| {
        let parser = scope.spawn(|| {
            let mut channel = ChannelSink { batch: Vec::new(), sender };
            let outcome = log::read(log, Inflating::Ahead, &mut channel);
            channel.flush().map_err(LogError::Damage)?;
            outcome
        });
        for batch in batches {
            sink.take(&batch).map_err(LogError::Damage)?;
        }
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Another thread reads `stream` while `consume` takes its bytes.
pub fn read_ahead<T>(mut stream: impl Read + Send, consume: impl FnOnce(&mut dyn Read) -> T) -> T {
    let (sender, chunks) = sync_channel(QUEUE_LENGTH);
    thread::scope(|scope| {
        scope.spawn(move || {
            while let Some(chunk) = next_chunk(&mut stream).transpose() {
                let is_last = chunk.is_err();
                if sender.send(chunk).is_err() || is_last {
                    break;
                }
            }
        });
        let mut reader = ChannelReader { chunk: Cursor::default(), chunks };
        consume(&mut reader)
    })
}

fn next_chunk(stream: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = vec![0; BYTES_AT_ONCE];
    let length = stream.read(&mut chunk)?;
    chunk.truncate(length);
    Ok((length > 0).then_some(chunk))
}

impl Read for ChannelReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.chunk.position() == self.chunk.get_ref().len() as u64;
        if is_used_up && let Ok(chunk) = self.chunks.recv() {
            self.chunk = Cursor::new(chunk?);
        }
        self.chunk.read(buffer)
    }
}

impl ChannelSink {
    fn flush(&mut self) -> Result<(), String> {
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(RECORDS_AT_ONCE));
        self.sender.send(batch).map_err(|_| "its records are no longer wanted".to_owned())
    }
}

impl RecordSink for ChannelSink {
    fn take(&mut self, records: &[LogRecord]) -> Result<(), String> {
        self.batch.extend_from_slice(records);
        if self.batch.len() >= RECORDS_AT_ONCE { self.flush() } else { Ok(()) }
    }
}
