//! An HTTP/1.1 server on a free loopback port.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use s3s::Body;
use tokio::{net::TcpListener, runtime::Runtime};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Ends the connection with no reply.
#[derive(Debug, thiserror::Error)]
#[error("hung up")]
pub struct HangUp;

pub type Reply = Result<Response<Body>, HangUp>;

#[async_trait::async_trait]
pub trait Handler: Send + Sync + 'static {
    async fn handle(&self, request: Request<Bytes>) -> Reply;
}

/// Serves until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    connections: TaskTracker,
    stop: CancellationToken,
}

impl Server {
    pub fn start(handler: Arc<dyn Handler>) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let server = Self { address, connections: TaskTracker::new(), stop: CancellationToken::new() };
        let (connections, stop) = (server.connections.clone(), server.stop.clone());
        RUNTIME.spawn(server.stop.clone().run_until_cancelled_owned(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let handler = handler.clone();
                let service = service_fn(move |request| answer(handler.clone(), request));
                let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
                connections.spawn(stop.clone().run_until_cancelled_owned(connection));
            }
        }));
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn answer(handler: Arc<dyn Handler>, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let body = Body::from(body).store_all_limited(usize::MAX).await.map_err(|_| HangUp)?;
    handler.handle(Request::from_parts(head, body)).await
}

pub fn reply(status: u16, content_type: &str, body: String) -> Response<Body> {
    Response::builder().status(status).header("content-type", content_type).body(body.into()).unwrap()
}

/// A header's text, which is empty when the header is absent.
pub fn header<'a>(headers: &'a hyper::HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
