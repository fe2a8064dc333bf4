//! A REST catalog with the habits that BigLake is reported to have. It numbers a new table's fields afresh, adds a random
//! suffix to its folder, and refuses to drop and add a column of one name in one commit.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use hyper::Request;
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder, UnboundPartitionSpec};
use iceberg_catalog_rest::{CommitTableRequest, CreateTableRequest};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::reader::Version;
use crate::support::gcs::{BUCKET, FakeGcs};
use crate::support::loopback::{Handler, HangUp, Reply, Server, header, reply};

pub const CLIENT_SECRET: &str = "made-up secret&more";

#[derive(Clone, Copy)]
pub enum CommitFault {
    LostReply,
    /// The commit is made, and the reply is 500.
    MadeButFailed,
    Conflict,
}

#[derive(Default)]
pub struct State {
    /// What every path of a namespace starts with.
    pub prefix: String,
    pub bucket: Option<&'static str>,
    pub namespaces: HashSet<String>,
    pub tables: HashMap<String, TableMetadata>,
    pub expired_tokens: HashSet<String>,
    /// The token and the billed project of each request.
    pub callers: Vec<(String, String)>,
    pub commit_faults: VecDeque<CommitFault>,
}

#[derive(Default)]
pub struct Catalog(pub Mutex<State>);

pub struct RestServer {
    pub catalog: Arc<Catalog>,
    pub server: Server,
}

impl RestServer {
    pub fn start(prefix: &str) -> Self {
        let catalog = Arc::new(Catalog(Mutex::new(State { prefix: prefix.into(), ..State::default() })));
        Self { server: Server::start(catalog.clone()), catalog }
    }

    pub fn table(&self, gcs: &FakeGcs) -> Version {
        Version { metadata: json!(self.catalog.0.lock().tables["app/items"]), objects: gcs.objects() }
    }

    pub fn expire_tokens(&self) {
        let State { expired_tokens, callers, .. } = &mut *self.catalog.0.lock();
        expired_tokens.extend(callers.iter().map(|(token, _)| token.clone()));
    }
}

fn refusal(status: u16, message: &str) -> (u16, Value) {
    (status, json!({"error": {"message": message, "type": "Refused", "code": status}}))
}

fn loaded(table: &TableMetadata) -> (u16, Value) {
    (
        200,
        json!({"metadata-location": format!("{}/metadata/{}.json", table.location(), table.last_updated_ms()), "metadata": table}),
    )
}

impl State {
    fn answer(&mut self, method: &str, path: &[&str], body: &[u8]) -> (u16, Value) {
        let name = if let [namespace, "tables", table] = path { format!("{namespace}/{table}") } else { String::new() };
        match (method, path) {
            ("POST", []) => {
                self.namespaces
                    .insert(serde_json::from_slice::<Value>(body).unwrap()["namespace"][0].as_str().unwrap().into());
                (200, json!({}))
            }
            (_, [namespace, ..]) if !self.namespaces.contains(*namespace) => refusal(404, "no such namespace"),
            ("GET", [_]) => (200, json!({})),
            ("DELETE", [namespace]) => (200, json!(self.namespaces.remove(*namespace))),
            ("POST", [namespace, "tables"]) => self.create(namespace, serde_json::from_slice(body).unwrap()),
            _ if !self.tables.contains_key(&name) => refusal(404, "no such table"),
            ("GET", _) => loaded(&self.tables[&name]),
            ("DELETE", _) => (200, json!(self.tables.remove(&name).is_some())),
            _ => self.commit(name, serde_json::from_slice(body).unwrap()),
        }
    }

    fn create(&mut self, namespace: &str, request: CreateTableRequest) -> (u16, Value) {
        let (name, spec) = (format!("{namespace}/{}", request.name), UnboundPartitionSpec::builder().build());
        let location = format!("gs://{}/{name}/{}", self.bucket.unwrap_or(BUCKET), fastrand::u32(..));
        let builder = TableMetadataBuilder::new(
            request.schema,
            spec,
            SortOrder::unsorted_order(),
            location,
            FormatVersion::V2,
            HashMap::new(),
        );
        loaded(self.tables.entry(name).or_insert(builder.unwrap().build().unwrap().metadata))
    }

    fn commit(&mut self, name: String, request: CommitTableRequest) -> (u16, Value) {
        let before = self.tables[&name].clone();
        if request.requirements.iter().any(|requirement| requirement.check(Some(&before)).is_err()) {
            return refusal(409, "the table has changed");
        }
        let builder = request
            .updates
            .into_iter()
            .try_fold(before.clone().into_builder(None), |builder, update| update.apply(builder));
        let after = builder.unwrap().build().unwrap().metadata;
        let reuses_name =
            |(id, name): (&i32, &String)| before.current_schema().field_id_by_name(name).is_some_and(|old| old != *id);
        if after.current_schema().field_id_to_name_map().iter().any(reuses_name) {
            return refusal(400, "a column cannot be dropped and added at once");
        }
        self.tables.insert(name, after.clone());
        loaded(&after)
    }
}

#[async_trait::async_trait]
impl Handler for Catalog {
    async fn handle(&self, request: Request<Bytes>) -> Reply {
        let (state, path) = (&mut *self.0.lock(), request.uri().path());
        let token = header(request.headers(), "authorization").trim_start_matches("Bearer ").to_owned();
        let (status, body) = if path == "/v1/oauth/tokens" {
            match form_urlencoded::parse(request.body())
                .any(|(name, value)| name == "client_secret" && value == CLIENT_SECRET)
            {
                true => {
                    (200, json!({"access_token": format!("token-{}", state.callers.len()), "token_type": "bearer"}))
                }
                false => (401, json!({"error": "invalid_client"})),
            }
        } else if token.is_empty() || state.expired_tokens.contains(&token) {
            refusal(401, &format!("{token} has expired"))
        } else if path == "/v1/config" {
            (200, json!({"defaults": {}, "overrides": {"prefix": state.prefix}}))
        } else {
            state.callers.push((token, header(request.headers(), "x-goog-user-project").into()));
            let rest = path.strip_prefix(&format!("/v1/{}/namespaces", state.prefix)).unwrap();
            let segments: Vec<_> = rest.split('/').skip(1).collect();
            let fault =
                (request.method() == "POST" && segments.len() == 3).then(|| state.commit_faults.pop_front()).flatten();
            let mut answer = || state.answer(request.method().as_str(), &segments, request.body());
            match fault {
                None => answer(),
                Some(CommitFault::Conflict) => refusal(409, "try again"),
                Some(CommitFault::MadeButFailed) => (500, answer().1),
                Some(CommitFault::LostReply) => return Err((answer(), HangUp).1),
            }
        };
        Ok(reply(status, "application/json", body.to_string()))
    }
}
