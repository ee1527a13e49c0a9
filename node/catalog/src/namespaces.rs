//! Tenants, and their namespaces: groups of topics that share settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::NamespaceError;
use crate::layers::Layers;
use crate::names::{DEFAULT_NAMESPACE, DEFAULT_TENANT, ESCAPED, OFFSETS_TOPIC, TopicPath, check_part, name_prefix};
use crate::overrides::{self, Edit, Overrides};
use crate::records::{namespace_key, tenant_key};
use crate::settings::TopicSettings;
use crate::topic::Topic;

/// The one cluster that there is, by the name that a lone Pulsar broker gives it.
pub const CLUSTER: &str = "standalone";

const MAX_TENANTS: usize = 1000;
const MAX_NAMESPACES: usize = 10_000;
/// Of each of a tenant's lists.
const MAX_LIST_ITEMS: usize = 100;
const MAX_ITEM_BYTES: usize = 256;

/// Both lists are only kept and shown: they grant nothing, and there is one cluster.
#[derive(Clone, Debug, Default, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub struct Tenant {
    pub admin_roles: Vec<String>,
    pub allowed_clusters: Vec<String>,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Namespace {
    /// The topic settings that it was given.
    pub overrides: Arc<Overrides>,
}

#[derive(Clone, Debug)]
pub(crate) struct Tenancy {
    pub tenants: BTreeMap<String, Arc<Tenant>>,
    /// By `tenant/namespace`.
    pub namespaces: BTreeMap<String, Namespace>,
}

impl Default for Tenancy {
    fn default() -> Self {
        let public = Tenant { admin_roles: Vec::new(), allowed_clusters: vec![CLUSTER.into()] };
        Self {
            tenants: [(DEFAULT_TENANT.into(), Arc::new(public))].into(),
            namespaces: [(DEFAULT_NAMESPACE.into(), Namespace::default())].into(),
        }
    }
}

type Outcome = Result<(), NamespaceError>;

/// A namespace is always named as `tenant/namespace`.
impl Catalog {
    pub fn tenant(&self, name: &str) -> Option<&Tenant> {
        self.tenancy.tenants.get(name).map(|tenant| &**tenant)
    }

    pub fn tenants(&self) -> impl Iterator<Item = &str> {
        self.tenancy.tenants.keys().map(String::as_str)
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.tenancy.namespaces.get(name)
    }

    pub fn namespaces_of(&self, tenant: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = format!("{tenant}/");
        let names = self.tenancy.namespaces.range(prefix.clone()..).map(|(name, _)| name.as_str());
        names.take_while(move |name| name.starts_with(&prefix))
    }

    /// Those of a persistent topic in the namespace that has none of its own.
    pub fn namespace_settings(&self, name: &str) -> Option<TopicSettings> {
        Layers::of_namespace(&self.defaults).resolve(&mut Overrides::clone(&self.namespace(name)?.overrides)).ok()
    }

    /// Persistent or not.
    pub fn topics_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        let is_plain = |topic: &&Arc<Topic>| !topic.name.starts_with(ESCAPED) && topic.name != OFFSETS_TOPIC;
        let plain = (namespace == DEFAULT_NAMESPACE).then(|| self.topics().filter(is_plain));
        let (tenant, namespace) = namespace.split_once('/').unwrap_or_default();
        let prefixes = [true, false].map(|is_persistent| name_prefix(is_persistent, tenant, namespace));
        let escaped = prefixes
            .into_iter()
            .flat_map(|prefix| self.topics_from(&prefix).take_while(move |topic| topic.name.starts_with(&prefix)));
        plain.into_iter().flatten().chain(escaped)
    }

    /// What a topic of this name inherits from its namespace.
    pub(crate) fn inheritance(&self, name: &str) -> Arc<Overrides> {
        let namespace = match TopicPath::unescaped(name) {
            Some(path) => self.namespace(&path.namespace_name()),
            None if name == OFFSETS_TOPIC || name.starts_with(ESCAPED) => None,
            None => self.namespace(DEFAULT_NAMESPACE),
        };
        namespace.map(|namespace| namespace.overrides.clone()).unwrap_or_default()
    }

    pub fn create_tenant(&mut self, name: &str, tenant: Tenant) -> Outcome {
        check_part("tenant", name).map_err(NamespaceError::Invalid)?;
        if self.tenant(name).is_some() {
            return Err(NamespaceError::Exists(format!("tenant {name}")));
        }
        if self.tenancy.tenants.len() >= MAX_TENANTS {
            return Err(NamespaceError::TooMany { what: "tenants", limit: MAX_TENANTS });
        }
        self.put_tenant(name, tenant)
    }

    pub fn update_tenant(&mut self, name: &str, tenant: Tenant) -> Outcome {
        self.tenant(name).ok_or(NamespaceError::UnknownTenant)?;
        self.put_tenant(name, tenant)
    }

    fn put_tenant(&mut self, name: &str, tenant: Tenant) -> Outcome {
        for (what, list) in [("admin roles", &tenant.admin_roles), ("allowed clusters", &tenant.allowed_clusters)] {
            if list.len() > MAX_LIST_ITEMS || list.iter().any(|item| item.len() > MAX_ITEM_BYTES) {
                return Err(NamespaceError::Invalid(format!(
                    "a tenant has at most {MAX_LIST_ITEMS} {what}, of at most {MAX_ITEM_BYTES} bytes each"
                )));
            }
        }
        self.write(tenant_key(name), Some(tenant.record_value()));
        Arc::make_mut(&mut self.tenancy).tenants.insert(name.into(), Arc::new(tenant));
        Ok(())
    }

    pub fn delete_tenant(&mut self, name: &str) -> Outcome {
        self.tenant(name).ok_or(NamespaceError::UnknownTenant)?;
        if name == DEFAULT_TENANT {
            return Err(NamespaceError::Permanent(DEFAULT_TENANT));
        }
        if let Some(namespace) = self.namespaces_of(name).next() {
            return Err(NamespaceError::NotEmpty(format!("tenant {name} still has the namespace {namespace}")));
        }
        self.write(tenant_key(name), None);
        Arc::make_mut(&mut self.tenancy).tenants.remove(name);
        Ok(())
    }

    pub fn create_namespace(&mut self, name: &str) -> Outcome {
        let malformed = || NamespaceError::Invalid("a namespace is named as tenant/namespace".into());
        let (tenant, local) = name.split_once('/').ok_or_else(malformed)?;
        check_part("tenant", tenant).and(check_part("namespace", local)).map_err(NamespaceError::Invalid)?;
        self.tenant(tenant).ok_or(NamespaceError::UnknownTenant)?;
        if self.namespace(name).is_some() {
            return Err(NamespaceError::Exists(format!("namespace {name}")));
        }
        if self.tenancy.namespaces.len() >= MAX_NAMESPACES {
            return Err(NamespaceError::TooMany { what: "namespaces", limit: MAX_NAMESPACES });
        }
        self.put_namespace(name, Arc::default());
        Ok(())
    }

    /// Changes its settings, and with them those of its topics: of all, or if one cannot take the change of none.
    pub fn edit_namespace(&mut self, name: &str, edits: BTreeMap<String, Edit>) -> Outcome {
        let current = self.namespace_settings(name).ok_or(NamespaceError::UnknownNamespace)?;
        let mut overrides = Overrides::clone(&self.tenancy.namespaces[name].overrides);
        let edit = || {
            edits.into_iter().try_for_each(|(key, edit)| overrides::edit(&mut overrides, &key, edit, &current))?;
            Layers::of_namespace(&self.defaults).resolve(&mut overrides)?.check()
        };
        edit().map_err(|error| NamespaceError::InvalidSetting(error.to_string()))?;
        let overrides = Arc::new(overrides);
        let follow = |old: &Arc<Topic>| {
            let topic = Topic { inherited: overrides.clone(), ..Topic::clone(old) };
            let refusal = |error| NamespaceError::InvalidSetting(format!("for the topic {}: {error}", old.path()));
            topic.resettled(&self.defaults).map(|topic| (topic.overrides != old.overrides, topic)).map_err(refusal)
        };
        for (has_new_record, topic) in self.topics_in(name).map(follow).collect::<Result<Vec<_>, _>>()? {
            self.replace(Arc::new(topic), has_new_record);
        }
        self.put_namespace(name, overrides);
        Ok(())
    }

    fn put_namespace(&mut self, name: &str, overrides: Arc<Overrides>) {
        let namespace = Namespace { overrides };
        self.write(namespace_key(name), Some(namespace.record_value()));
        Arc::make_mut(&mut self.tenancy).namespaces.insert(name.into(), namespace);
    }

    pub fn delete_namespace(&mut self, name: &str) -> Outcome {
        self.namespace(name).ok_or(NamespaceError::UnknownNamespace)?;
        if name == DEFAULT_NAMESPACE {
            return Err(NamespaceError::Permanent(DEFAULT_NAMESPACE));
        }
        if let Some(topic) = self.topics_in(name).next() {
            return Err(NamespaceError::NotEmpty(format!("namespace {name} still has the topic {}", topic.path())));
        }
        self.forget_schemas_in(name);
        self.write(namespace_key(name), None);
        Arc::make_mut(&mut self.tenancy).namespaces.remove(name);
        Ok(())
    }
}
