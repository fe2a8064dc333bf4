//! Iceberg's REST catalog: <https://github.com/apache/iceberg/blob/main/open-api/rest-catalog-open-api.yaml>.
//!
//! The library's client cannot send a commit that it has not built itself, so only its messages are used.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use iceberg::spec::{MAIN_BRANCH, Schema};
use iceberg::{NamespaceIdent, TableIdent, TableRequirement, TableUpdate};
use iceberg_catalog_rest::{CommitTableRequest, CreateNamespaceRequest, CreateTableRequest};
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, Url};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::head::Head;
use super::interface::{Catalog, Change, Outcome, TableName};
use super::login::{Login, is_passing};
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;
use crate::store::gcs::{Credential, Delays, Retry, RetryPolicy, Tokens, causes, may_receive_tokens};

/// <https://docs.cloud.google.com/lakehouse/docs/set-up-lakehouse-iceberg-rest-catalog>
const BIGLAKE: &str = "https://biglake.googleapis.com/iceberg/v1/restcatalog";
const MAX_TOKEN_RENEWALS: u32 = 3;

pub struct RestConfig {
    uri: Url,
    kind: Kind,
}

enum Kind {
    BigLake { project: String, catalog: String, credential: Credential },
    Other { warehouse: Option<String>, token: Option<SecretString>, client: Option<(String, SecretString, String)> },
}

impl RestConfig {
    pub fn biglake(settings: &Settings, credential: &Credential) -> Result<Self> {
        let given = settings.parsed("uri", parse_uri)?;
        let uri = settings.require("uri", given.or_else(|| BIGLAKE.parse().ok()))?;
        if !may_receive_tokens(&uri) {
            return Err(settings
                .invalid("uri", "must be on https://*.googleapis.com or loopback, since it gets a Google token"));
        }
        if matches!(credential, Credential::Hmac { .. }) {
            return Err(Error::config(
                "BigLake takes only a Google credential, and no HMAC key. Choose another `credential_type`, such as \
                 SERVICE_ACCOUNT.",
            ));
        }
        let (project, catalog) = (settings.required_text("gcp_project_id")?, settings.required_text("catalog_name")?);
        Ok(Self {
            uri,
            kind: Kind::BigLake { project: project.into(), catalog: catalog.into(), credential: credential.clone() },
        })
    }

    pub fn other(settings: &Settings) -> Result<Self> {
        let client = match settings.text("client_id")?.or(settings.text("client_secret")?) {
            Some(_) => Some((
                settings.required_text("client_id")?.into(),
                settings.required_text("client_secret")?.into(),
                settings.text("scope")?.unwrap_or("catalog").into(),
            )),
            None => None,
        };
        let (warehouse, token) = (settings.text("warehouse")?.map(Into::into), settings.text("token")?.map(Into::into));
        let uri = settings.require("uri", settings.parsed("uri", parse_uri)?)?;
        Ok(Self { uri, kind: Kind::Other { warehouse, token, client } })
    }
}

fn parse_uri(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    url.ok_or_else(|| "must be an http:// or https:// address, with no user name and no query".into())
}

pub struct RestCatalog {
    http: Client,
    /// What every path starts with.
    base: Url,
    login: Login,
    /// The project that BigLake bills.
    biglake_project: Option<String>,
    policy: RetryPolicy,
    created_namespaces: Mutex<Vec<String>>,
}

struct Reply {
    status: u16,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded<'a> {
    metadata_location: String,
    #[serde(borrow)]
    metadata: &'a RawValue,
}

impl RestCatalog {
    pub async fn connect(RestConfig { uri, kind }: &RestConfig, policy: RetryPolicy) -> Result<Self> {
        // A redirect would carry the token along.
        let http = Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if uri.scheme() == "http" { http.tls_certs_only([]) } else { http };
        let http = http.build().map_err(|error| Error::config(format!("Cannot set up TLS: {}.", causes(&error))))?;
        let (base, created_namespaces) = (join(uri, ["v1"]), Mutex::default());
        let mut catalog = Self { http, base, login: Login::None, biglake_project: None, policy, created_namespaces };
        match kind {
            Kind::BigLake { project, catalog: name, credential } => {
                let file = if let Credential::File(file) = credential { Some(file.clone()) } else { None };
                catalog.login = Login::Google(Tokens::new(file, None)?);
                catalog.biglake_project = Some(project.clone());
                catalog.base = join(&catalog.base, ["projects", project, "catalogs", name]);
            }
            Kind::Other { warehouse, token, client } => {
                let token_url = join(&catalog.base, ["oauth", "tokens"]);
                catalog.login = match (client, token) {
                    (Some((id, secret, scope)), _) => Login::client(token_url, id, secret, scope),
                    (None, token) => token.clone().map_or(Login::None, Login::Fixed),
                };
                // The server has escaped the prefix already.
                let path = format!("{}/{}", catalog.base.path(), catalog.find_prefix(warehouse.as_deref()).await?);
                catalog.base.set_path(&path);
            }
        }
        Ok(catalog)
    }

    async fn find_prefix(&self, warehouse: Option<&str>) -> Result<String> {
        let mut url = join(&self.base, ["config"]);
        if let Some(warehouse) = warehouse {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let task = "read the catalog's config";
        let reply = self.send(Method::GET, url, None, task, &mut false).await?;
        let config: Value = serde_json::from_slice(&self.accept(reply, task)?).map_err(|_| self.not_a_catalog())?;
        let prefix = ["overrides", "defaults"].iter().find_map(|part| config[part]["prefix"].as_str());
        Ok(prefix.unwrap_or_default().trim_matches('/').into())
    }

    fn table_url(&self, TableName { namespace, name }: &TableName) -> Url {
        join(&self.base, ["namespaces", namespace, "tables", name])
    }

    /// Tries until the catalog gives an answer that stands. `is_in_doubt` is set if an attempt that gave none may have
    /// taken effect.
    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<Bytes>,
        task: &str,
        is_in_doubt: &mut bool,
    ) -> Result<Reply> {
        let mut retry = Retry::new(format!("{task} at {}", self.base.authority()), self.policy, Delays::default());
        let mut renewals = 0;
        loop {
            let bearer = match self.login.bearer(&self.http, self.policy.stall).await? {
                Ok(bearer) => bearer,
                Err(why) => {
                    retry.pause(&why).await?;
                    continue;
                }
            };
            let mut request = self.http.request(method.clone(), url.clone()).timeout(self.policy.stall);
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            }
            if let Some(bearer) = &bearer {
                request = request.bearer_auth(bearer.text());
            }
            if let Some(project) = &self.biglake_project {
                request = request.header("x-goog-user-project", project);
            }
            let exchange = async {
                let reply = request.send().await?;
                Ok::<_, reqwest::Error>(Reply { status: reply.status().as_u16(), body: reply.bytes().await? })
            };
            let why = match (exchange.await, &bearer) {
                (Ok(Reply { status: 401 | 419, .. }), Some(bearer))
                    if renewals < MAX_TOKEN_RENEWALS && self.login.revoke(bearer).await? =>
                {
                    renewals += 1;
                    continue;
                }
                (Ok(Reply { status, .. }), _) if is_passing(status) => format!("HTTP {status}"),
                (Ok(Reply { status: status @ 300.., body }), Some(bearer)) => {
                    // A refusal's text is shown to the user, and may quote the request.
                    return Ok(Reply {
                        status,
                        body: String::from_utf8_lossy(&body).replace(bearer.text(), "…").into(),
                    });
                }
                (Ok(reply), _) => return Ok(reply),
                (Err(error), _) if error.is_builder() => {
                    return Err(Error::config(
                        "The catalog's token or project holds a character that HTTP does not allow.",
                    ));
                }
                (Err(error), _) => causes(&error),
            };
            *is_in_doubt = true;
            retry.pause(&why).await?;
        }
    }

    async fn post(&self, url: Url, body: &impl Serialize, task: &str, is_in_doubt: &mut bool) -> Result<Reply> {
        let body = serde_json::to_vec(body).map_err(|error| Error::system(format!("Cannot {task}: {error}.")))?;
        self.send(Method::POST, url, Some(body.into()), task, is_in_doubt).await
    }

    fn accept(&self, Reply { status, body }: Reply, task: &str) -> Result<Bytes> {
        let remedy = match status {
            200..300 => return Ok(body),
            401 | 419 => "Check the catalog's credential",
            403 => "Give the account the right to create and change tables",
            _ => "Check the settings under `catalog`",
        };
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let why = reply["error"]["message"].as_str().unwrap_or("it gave no reason").trim_end_matches('.');
        let host = self.base.authority();
        Err(Error::config(format!("The catalog at {host} refused to {task} (HTTP {status}): {why:.300}. {remedy}.")))
    }

    fn accept_table(&self, reply: Reply, task: &str) -> Result<Head> {
        let body = self.accept(reply, task)?;
        let loaded: Loaded = serde_json::from_slice(&body).map_err(|_| self.not_a_catalog())?;
        Head::parse(loaded.metadata.get().as_bytes(), loaded.metadata_location)
    }

    fn not_a_catalog(&self) -> Error {
        Error::config(format!(
            "{} does not answer as an Iceberg REST catalog does. Check `uri`.",
            self.base.authority()
        ))
    }

    async fn load(&self, name: &TableName) -> Result<Option<Head>> {
        let task = format!("load table `{name}`");
        match self.send(Method::GET, self.table_url(name), None, &task, &mut false).await? {
            Reply { status: 404, .. } => Ok(None),
            reply => self.accept_table(reply, &task).map(Some),
        }
    }

    async fn ensure_namespace(&self, namespace: &str) -> Result<()> {
        let (task, url) = (format!("create namespace `{namespace}`"), join(&self.base, ["namespaces"]));
        if self.send(Method::GET, join(&url, [namespace]), None, &task, &mut false).await?.status != 404 {
            return Ok(());
        }
        let request =
            CreateNamespaceRequest { namespace: NamespaceIdent::new(namespace.into()), properties: HashMap::new() };
        match self.post(url, &request, &task, &mut false).await? {
            Reply { status: 409, .. } => Ok(()),
            reply => self.accept(reply, &task).map(|_| self.created_namespaces.lock().push(namespace.into())),
        }
    }
}

fn join<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// All that a change may have relied on: the rows, the columns, and the branches that it moves.
fn requirements(base: &Head, updates: &[TableUpdate]) -> Vec<TableRequirement> {
    let moved = updates.iter().filter_map(|update| match update {
        TableUpdate::SetSnapshotRef { ref_name, .. } | TableUpdate::RemoveSnapshotRef { ref_name } => Some(&**ref_name),
        _ => None,
    });
    let (mut names, metadata) = (moved.chain([MAIN_BRANCH]).collect::<Vec<_>>(), &base.metadata);
    names.sort_unstable();
    names.dedup();
    let unmoved = |name: &str| TableRequirement::RefSnapshotIdMatch {
        r#ref: name.into(),
        snapshot_id: metadata.snapshot_for_ref(name).map(|snapshot| snapshot.snapshot_id()),
    };
    let unchanged = [
        TableRequirement::UuidMatch { uuid: metadata.uuid() },
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
        TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
        TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
        TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: metadata.last_partition_id() },
    ];
    unchanged.into_iter().chain(names.into_iter().map(unmoved)).collect()
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn open(&self, name: &TableName, schema: Schema) -> Result<Arc<Head>> {
        if let Some(head) = self.load(name).await? {
            return Ok(head.into());
        }
        self.ensure_namespace(&name.namespace).await?;
        // The catalog writes the metadata files, so it is the one to delete old ones.
        let properties = [("format-version", "2"), ("write.metadata.delete-after-commit.enabled", "true")];
        let request = CreateTableRequest {
            name: name.name.clone(),
            location: None,
            schema,
            partition_spec: None,
            write_order: None,
            stage_create: Some(false),
            properties: properties.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        };
        let (url, task) =
            (join(&self.base, ["namespaces", &name.namespace, "tables"]), format!("create table `{name}`"));
        let reply = self.post(url, &request, &task, &mut false).await?;
        match if reply.status == 409 { self.load(name).await? } else { None } {
            Some(head) => Ok(head.into()),
            None => self.accept_table(reply, &task).map(Arc::new),
        }
    }

    async fn reload(&self, name: &TableName, known: &Arc<Head>) -> Result<Arc<Head>> {
        match self.load(name).await? {
            Some(head) if head.location == known.location && head.metadata == known.metadata => Ok(known.clone()),
            Some(head) => Ok(head.into()),
            None => Err(Error::transient(format!("Table `{name}` was dropped during the sync. Refresh the stream."))),
        }
    }

    async fn commit(&self, name: &TableName, base: &Head, Change { updates, .. }: Change) -> Outcome {
        // The catalog drops a tag or branch along with its snapshot, and no commit can require that none is new. `base` may
        // be as old as the run, so this looks again just before snapshots expire.
        if updates.iter().any(|update| matches!(update, TableUpdate::RemoveSnapshots { .. })) {
            match self.load(name).await {
                Ok(Some(head)) if head.refs == base.refs => {}
                Ok(_) => return Outcome::Conflict,
                Err(error) => return Outcome::Refused(error),
            }
        }
        let identifier = Some(TableIdent::new(NamespaceIdent::new(name.namespace.clone()), name.name.clone()));
        let request = CommitTableRequest { identifier, requirements: requirements(base, &updates), updates };
        let (task, mut is_in_doubt) = (format!("commit to table `{name}`"), false);
        // To send it again is safe: once it has been made, its requirements no longer hold.
        let error = match self.post(self.table_url(name), &request, &task, &mut is_in_doubt).await {
            Ok(Reply { status: 409, .. }) if !is_in_doubt => return Outcome::Conflict,
            Ok(Reply { status: 409, .. }) => Error::transient(format!(
                "The catalog's answer to a commit to table `{name}` was lost. Run the sync again."
            )),
            Ok(reply) => {
                is_in_doubt |= reply.status < 300;
                match self.accept_table(reply, &task) {
                    Ok(head) => return Outcome::Committed(head.into()),
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        if is_in_doubt { Outcome::Unknown(error) } else { Outcome::Refused(error) }
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let task = format!("drop table `{name}`");
        match self.send(Method::DELETE, self.table_url(name), None, &task, &mut false).await? {
            Reply { status: 404, .. } => {}
            reply => drop(self.accept(reply, &task)?),
        }
        if self.created_namespaces.lock().contains(&name.namespace) {
            // The catalog refuses this if the namespace has gained another table meanwhile.
            self.send(Method::DELETE, join(&self.base, ["namespaces", &name.namespace]), None, &task, &mut false)
                .await?;
        }
        Ok(())
    }

    fn can_reuse_column_names(&self) -> bool {
        self.biglake_project.is_none()
    }
}
