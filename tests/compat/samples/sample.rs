// Does the one thing that its argument names, and prints "ok".

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

// What it prints depends on the schedule and on the seed of a hash table.
fn threads() {
    let (sender, receiver) = mpsc::sync_channel(1);
    for worker in 0..8 {
        let sender = sender.clone();
        thread::spawn(move || (0..50).for_each(|_| sender.send(worker).unwrap()));
    }
    drop(sender);
    let order: Vec<u32> = receiver.iter().collect();
    assert_eq!(order.len(), 400);
    println!("{order:?} {:?}", order.iter().collect::<HashSet<_>>());
}

fn timers() {
    let start = Instant::now();
    let (_sender, receiver) = mpsc::channel::<()>();
    for _ in 0..10 {
        receiver.recv_timeout(Duration::from_millis(5)).unwrap_err();
        println!("{:?}", start.elapsed());
    }
}

fn http() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", request[0]).unwrap();
        }
    });
    for i in 0..20 {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET /{i} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.ends_with(&format!("/{i} HTTP/1.0")));
    }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "hello" => {}
        "threads" => threads(),
        "timers" => timers(),
        "child" => assert_eq!(Command::new("echo").output().unwrap().stdout, b"\n"),
        "http" => http(),
        other => panic!("no case is called {other}"),
    }
    println!("ok");
}
