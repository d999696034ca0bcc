//! A loopback server for the replies that neither the stand-in nor moto gives.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Answers each request with what a function makes of it, and keeps the requests.
pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` gets the whole request as text, and gives a status and a body.
    pub fn new(answer: impl Fn(&str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&mock.requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                let (status, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}", body.len());
                // The client may have gone already.
                let _ = write!(stream, "{head}\r\n\r\n{body}");
            }
        });
        mock
    }

    /// The requests so far that have this text.
    pub fn requests_with(&self, text: &str) -> Vec<String> {
        self.requests.lock().unwrap().iter().filter(|request| request.contains(text)).cloned().collect()
    }
}

fn read_request(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut request = head.join("\n") + "\n\n";
    let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut request);
    request
}
