//! Permissions, in the form that people write them: `read:topic:orders*`.

use std::fmt;
use std::str::FromStr;

use firn_catalog::TopicPath;
use firn_settings::Value;

const NAME_BYTES_MAX: usize = 512;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    /// To see that a thing exists, and its settings and offsets. Every grant includes it.
    Describe,
    Read,
    Write,
    /// Includes the others.
    Admin,
}

firn_settings::words!(
    Action: "describe" = Action::Describe, "read" = Action::Read, "write" = Action::Write, "admin" = Action::Admin
);

#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    /// By its name in the catalog.
    Topic(&'a str),
    /// Any one topic.
    SomeTopic,
    /// Every topic that there could be in `tenant/namespace`.
    Namespace(&'a str),
    /// A consumer group, or a durable subscription.
    Group(&'a str),
    Node,
}

impl fmt::Display for Resource<'_> {
    /// A client's text is quoted and cut.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match *self {
            Self::Topic(name) => ("topic", name),
            Self::Namespace(name) => ("all of namespace", name),
            Self::Group(name) => ("group", name),
            Self::SomeTopic => return formatter.write_str("any topic"),
            Self::Node => return formatter.write_str("the node"),
        };
        write!(formatter, "{kind} {:?}", &name[..name.floor_char_boundary(256)])
    }
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Grant {
    action: Action,
    scope: Scope,
}

#[derive(Clone, Debug, Eq, PartialEq)]
enum Scope {
    /// By Kafka's names.
    Topics(Pattern),
    /// By `tenant/namespace/topic`.
    Paths(Pattern),
    Groups(Pattern),
    Node,
}

/// A name, or with `*` at its end a prefix.
#[derive(Clone, Debug, Eq, PartialEq)]
struct Pattern(String);

impl Pattern {
    fn prefix(&self) -> Option<&str> {
        self.0.strip_suffix('*')
    }

    fn matches(&self, name: &str) -> bool {
        self.prefix().map_or(self.0 == name, |prefix| name.starts_with(prefix))
    }
}

impl Grant {
    pub(crate) fn allows(&self, action: Action, resource: Resource<'_>) -> bool {
        let is_enough = self.action == action || self.action == Action::Admin || action == Action::Describe;
        is_enough
            && match (&self.scope, resource) {
                (Scope::Node, Resource::Node) => true,
                (Scope::Node, _) => self.action == Action::Admin || action == Action::Describe,
                (Scope::Topics(pattern), Resource::Topic(name)) | (Scope::Groups(pattern), Resource::Group(name)) => {
                    pattern.matches(name)
                }
                (Scope::Paths(pattern), Resource::Topic(name)) => {
                    let TopicPath { tenant, namespace, local, .. } = TopicPath::of(name);
                    pattern.matches(&[tenant, namespace, local].join("/"))
                }
                (Scope::Topics(_) | Scope::Paths(_), Resource::SomeTopic) => true,
                (Scope::Topics(pattern), Resource::Namespace(_)) => pattern.prefix() == Some(""),
                (Scope::Paths(pattern), Resource::Namespace(name)) => {
                    pattern.prefix().is_some_and(|prefix| format!("{name}/").starts_with(prefix))
                }
                _ => false,
            }
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |fault: &str| format!("{:?} is not a grant: {fault}", &text[..text.floor_char_boundary(100)]);
        let expected = || refuse("expected one like read:topic:orders, write:topic:logs-*, read:group:* or admin:node");
        let (action, rest) = text.split_once(':').ok_or_else(expected)?;
        let action = Action::parse(action).ok().filter(|action| *action != Action::Describe).ok_or_else(expected)?;
        let pattern = |name: &str| match name.strip_suffix('*').unwrap_or(name) {
            _ if name.is_empty() || name.len() > NAME_BYTES_MAX => Err(refuse("its name is empty or too long")),
            stem if stem.contains(|c: char| c == '*' || c.is_control()) => {
                Err(refuse("its name has a control character, or a * before its end"))
            }
            _ => Ok(Pattern(name.to_owned())),
        };
        let scope = match rest.split_once(':') {
            Some(("topic", name)) if name.contains("://") => {
                return Err(refuse("write tenant/namespace/topic, without what comes before it"));
            }
            Some(("topic", name)) if name.contains('/') => {
                if !name.ends_with('*') && TopicPath::parse(name).is_err() {
                    return Err(refuse("expected tenant/namespace/topic, or the start of that and a *"));
                }
                Scope::Paths(pattern(name)?)
            }
            Some(("topic", name)) => Scope::Topics(pattern(name)?),
            Some(("group", name)) => Scope::Groups(pattern(name)?),
            None if rest == "node" => Scope::Node,
            _ => return Err(expected()),
        };
        match (action, &scope) {
            (Action::Write, Scope::Groups(_) | Scope::Node) => {
                Err(refuse("only topics are written: use read or admin"))
            }
            _ => Ok(Self { action, scope }),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = self.action.show();
        match &self.scope {
            Scope::Topics(Pattern(name)) | Scope::Paths(Pattern(name)) => write!(formatter, "{action}:topic:{name}"),
            Scope::Groups(Pattern(name)) => write!(formatter, "{action}:group:{name}"),
            Scope::Node => write!(formatter, "{action}:node"),
        }
    }
}
