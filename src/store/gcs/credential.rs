//! The ways to log in.

use secrecy::SecretString;
use serde_json::Value;

use super::endpoint::may_issue_tokens;
use crate::error::{Error, Result};
use crate::protocol::settings::Settings;

/// Has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub enum Credential {
    Hmac {
        access_id: String,
        secret: SecretString,
    },
    /// The content of a Google credentials file.
    File(Value),
    /// A user's credentials file, and a token that is used for as long as GCS takes it.
    User {
        file: Value,
        access_token: Option<SecretString>,
    },
    ApplicationDefault,
}

impl Credential {
    pub fn hmac(access_id: &str, secret: &str) -> Result<Self> {
        let access_id = access_id.trim();
        if !access_id.bytes().all(|byte| byte.is_ascii_graphic() && !b"/,".contains(&byte)) {
            return Err(Error::config(
                "The HMAC access ID holds characters that none has. Copy it again, and check that it is not swapped with the secret.",
            ));
        }
        Ok(Self::Hmac { access_id: access_id.into(), secret: secret.trim().into() })
    }

    /// From a field that holds a credentials file of this type.
    pub fn from_setting(settings: &Settings, name: &str, kind: &str) -> Result<Self> {
        Self::from_json(&settings.require(name, settings.json_text(name)?)?, &settings.describe(name), &[kind])
    }

    /// Reads a credentials file that is not trusted. `what` names it in errors; `kinds` are the types that it may have.
    pub fn from_json(text: &str, what: &str, kinds: &[&str]) -> Result<Self> {
        let invalid = |problem: String| Error::config(format!("{what} {problem}."));
        let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            invalid(format!("is not valid JSON: {error}. Give the whole text of the credentials file"))
        })?;
        if !file["type"].as_str().is_some_and(|kind| kinds.contains(&kind)) {
            return Err(invalid(format!("must be a credentials file whose `type` is `{}`", kinds.join("` or `"))));
        }
        check_harmless(&file).map_err(invalid)?;
        Ok(Self::File(file))
    }
}

fn check_harmless(file: &Value) -> Result<(), String> {
    for (key, value) in file.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match key.as_str() {
            "executable" => {
                return Err("names an executable, which is never run. Use a `file` or `url` credential source".into());
            }
            "token_url" | "token_uri" | "service_account_impersonation_url"
                if !value.as_str().is_some_and(may_issue_tokens) =>
            {
                return Err(format!(
                    "has a `{key}` that is not on oauth2, sts or iamcredentials.googleapis.com. Use the file as Google made it"
                ));
            }
            "universe_domain" if value != "googleapis.com" => {
                return Err("has a `universe_domain` other than googleapis.com".into());
            }
            // The library would also read an array as the fields of an object, in order.
            "credential_source" | "source_credentials" if !value.is_object() => {
                return Err(format!("has a `{key}` that is no object"));
            }
            _ => check_harmless(value)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_cannot_run_programs_or_send_tokens_elsewhere() {
        for harmful in [
            json!({"credential_source": {"executable": {"command": "x"}}}),
            json!({"credential_source": [{"command": "x"}]}),
            json!({"token_url": "https://x.example"}),
            json!({"source_credentials": {"token_uri": "https://x.example"}}),
            json!({"service_account_impersonation_url": "http://iamcredentials.googleapis.com"}),
            json!({"universe_domain": "x.example"}),
        ] {
            assert!(check_harmless(&harmful).is_err(), "{harmful}");
        }
        assert!(
            check_harmless(
                &json!({"token_url": "https://sts.googleapis.com/v1/token", "credential_source": {"file": "t"}})
            )
            .is_ok()
        );
    }
}
