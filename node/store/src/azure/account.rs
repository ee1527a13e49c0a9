//! The storage account that the `AZURE_*` variables describe: its address and its credentials.

use object_store::ClientConfigKey;
use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};
use reqwest::Url;

use crate::error::{Failure, Outcome};
use crate::rest::{Credentials, Http, no_retries, parse_endpoint};

/// The signer panics on a URL of 64 KiB, and a SAS becomes part of each.
const MAX_VALUE_BYTES: usize = 8 << 10;
const REMEDY: &str = "set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN, or check the node's identity";

pub(super) struct Account {
    pub name: String,
    pub endpoint: Url,
    pub credentials: Credentials<AzureCredential>,
    pub http: Http,
}

impl Account {
    pub fn new(container: &str, variables: &[(String, String)]) -> Outcome<Self> {
        let http = Http::default();
        let mut builder = MicrosoftAzureBuilder::new().with_http_connector(http.clone()).with_retry(no_retries());
        for (key, value) in settings(variables)? {
            builder = builder.with_config(key, value);
        }
        let is_name = |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let name = builder.get_config_value(&Key::AccountName).filter(is_name).ok_or_else(|| {
            Failure::invalid("set AZURE_STORAGE_ACCOUNT_NAME to the account's name, which has only letters and digits")
        })?;
        let endpoint = builder.get_config_value(&Key::Endpoint);
        let endpoint = endpoint.unwrap_or_else(|| format!("https://{name}.blob.core.windows.net"));
        let endpoint = parse_endpoint("AZURE_STORAGE_ENDPOINT", &endpoint)?;
        let builder = builder.with_container_name(container);
        // The builder's own words may quote a key.
        let credentials = Credentials::new(REMEDY, move || match builder.clone().build() {
            Ok(store) => Ok(store.credentials().clone()),
            Err(_) => Err(Failure::invalid(
                "the AZURE_* variables hold no usable credentials: an account key is Base64, a SAS is a URL's query, \
                 and AZURE_CREDENTIAL_TYPE needs the variables of its type",
            )),
        })?;
        Ok(Self { name, endpoint, credentials, http })
    }
}

/// A connection string comes first, so that a variable of its own overrides a part of it.
fn settings(variables: &[(String, String)]) -> Outcome<Vec<(Key, String)>> {
    let mut settings = Vec::new();
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        let key = match name.as_str() {
            "AZURE_STORAGE_CONNECTION_STRING" => None,
            "AZURE_STORAGE_ACCOUNT" => Some(Key::AccountName),
            "AZURE_STORAGE_KEY" => Some(Key::AccessKey),
            "IDENTITY_ENDPOINT" => Some(Key::MsiEndpoint),
            _ => match name.to_ascii_lowercase().parse() {
                Ok(key) if name.starts_with("AZURE_") => Some(key),
                _ => continue,
            },
        };
        match key {
            _ if value.len() > MAX_VALUE_BYTES => {
                return Err(Failure::invalid(format!("{name} holds more than {MAX_VALUE_BYTES} bytes")));
            }
            None => drop(settings.splice(..0, connection_string(value)?)),
            // The endpoint's scheme decides that.
            Some(Key::Client(ClientConfigKey::AllowHttp)) => {}
            Some(
                Key::Client(_) | Key::UseEmulator | Key::UseFabricEndpoint | Key::SkipSignature | Key::EncryptionKey,
            ) => return Err(Failure::invalid(format!("{name} is not supported: unset it"))),
            Some(key) => settings.push((key, value.trim().to_owned())),
        }
    }
    Ok(settings)
}

fn connection_string(text: &str) -> Outcome<Vec<(Key, String)>> {
    let field = |wanted: &str| {
        let mut fields = text.split(';').filter_map(|field| field.trim().split_once('='));
        fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.to_owned())
    };
    let endpoint = field("BlobEndpoint").or_else(|| {
        let scheme = field("DefaultEndpointsProtocol").unwrap_or_else(|| "https".to_owned());
        Some(format!("{scheme}://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?))
    });
    // One with a SAS names the account only in its endpoint.
    let name = field("AccountName").or_else(|| {
        let url = Url::parse(endpoint.as_ref()?).ok()?;
        Some(url.domain()?.split_once(".blob.")?.0.to_owned())
    });
    if name.is_none() && endpoint.is_none() {
        return Err(Failure::invalid("AZURE_STORAGE_CONNECTION_STRING has neither AccountName nor BlobEndpoint"));
    }
    let fields = [
        (Key::AccountName, name),
        (Key::Endpoint, endpoint),
        (Key::AccessKey, field("AccountKey")),
        (Key::SasKey, field("SharedAccessSignature")),
    ];
    Ok(fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
