//! Just enough of an HTTP server for the fakes.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub type Request = hyper::Request<Bytes>;
pub type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;
/// With no response, the connection is dropped.
pub type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Option<Response>> + Send + Sync>;

pub fn json(status: u16, body: &Value) -> Response {
    bytes(
        status,
        if body.is_null() {
            Bytes::new()
        } else {
            body.to_string().into()
        },
        "application/json",
    )
}

pub fn bytes(status: u16, body: Bytes, kind: &str) -> Response {
    hyper::Response::builder()
        .status(status)
        .header("content-type", kind)
        .body(Full::new(body).boxed_unsync())
        .unwrap()
}

pub fn stream(kind: &str, chunks: impl Stream<Item = String> + Send + 'static) -> Response {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into()))));
    hyper::Response::builder()
        .header("content-type", kind)
        .body(BodyExt::boxed_unsync(body))
        .unwrap()
}

/// Returns the address, as `127.0.0.1:port`.
pub async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve(stream));
        }
    });
    address
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, handler: Handler) {
    let service = hyper::service::service_fn(|request: hyper::Request<Incoming>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(|_| "cut")?.to_bytes();
            handler(Request::from_parts(head, body))
                .await
                .ok_or("dropped")
        }
    });
    hyper::server::conn::http1::Builder::new()
        .serve_connection(hyper_util::rt::TokioIo::new(stream), service)
        .await
        .ok();
}

pub async fn plain(handler: Handler) -> String {
    format!(
        "http://{}",
        listen(move |stream| serve(stream, handler.clone())).await
    )
}

/// A proxy at which every tunnel ends in `handler`, posing as Discord. Returns its URL and the
/// certificate to trust.
pub async fn proxy(handler: Handler) -> (String, String) {
    packllama::install_tls();
    let made =
        rcgen::generate_simple_self_signed(["discord.com".into(), "cdn.discordapp.com".into()])
            .unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::CryptoProvider::get_default()
            .unwrap()
            .clone(),
    );
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    let tunnel = move |stream| {
        let tls = tls.clone();
        let handler = handler.clone();
        async move {
            let mut stream = BufReader::new(stream);
            let mut head = String::new();
            while stream
                .read_line(&mut head)
                .await
                .is_ok_and(|length| length > 2)
            {}
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok();
            if let Ok(stream) = tls.accept(stream).await {
                serve(stream, handler).await;
            }
        }
    };
    (format!("http://{}", listen(tunnel).await), made.cert.pem())
}
