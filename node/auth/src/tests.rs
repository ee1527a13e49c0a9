use std::sync::Arc;

use firn_catalog::UserRecords;

use crate::Action::{Admin, Describe, Read, Write};
use crate::Resource::{Group, Namespace, Node, SomeTopic, Topic};
use crate::{Change, Changed, Grant, PasswordCheck, Refused, UserError, by_certificate, by_token};

fn change(users: &mut UserRecords, change: Change) -> Result<Changed, UserError> {
    let edit = change.prepare()?;
    let (record, changed) = if users.is_empty() { edit.add(users, "a.b") } else { edit.alter(users, "a.b") }?;
    Arc::make_mut(users).insert("a.b".into(), record);
    Ok(changed)
}

#[test]
fn a_grant_allows_what_it_says_and_no_more() {
    let escaped = "_pulsar.acme.prod.orders";
    for (grant, action, resource, is_allowed) in [
        ("read:topic:orders", Read, Topic("orders"), true),
        ("read:topic:orders", Describe, Topic("orders"), true),
        ("read:topic:orders", Read, Topic("orders2"), false),
        ("read:topic:orders", Write, Topic("orders"), false),
        ("read:topic:orders", Read, Group("orders"), false),
        ("read:topic:orders*", Read, Topic("orders2"), true),
        ("read:topic:orders*", Read, Topic(escaped), false),
        ("write:topic:orders", Read, Topic("orders"), false),
        ("write:topic:orders", Write, SomeTopic, true),
        ("read:topic:*", Write, SomeTopic, false),
        ("admin:topic:*", Write, Topic(escaped), true),
        ("admin:topic:*", Admin, Namespace("acme/prod"), true),
        ("admin:topic:*", Describe, Node, false),
        ("admin:topic:a*", Admin, Namespace("acme/prod"), false),
        ("read:topic:acme/*", Read, Topic(escaped), true),
        ("read:topic:acme/prod/orders", Read, Topic(escaped), true),
        ("read:topic:acme/prod/*", Read, Topic("_pulsar.acme.prod2.orders"), false),
        ("read:topic:public/default/*", Read, Topic("orders"), true),
        ("admin:topic:acme/prod/*", Admin, Namespace("acme/prod"), true),
        ("admin:topic:acme/prod/*", Admin, Namespace("acme/prod2"), false),
        ("admin:topic:acme/prod/o*", Admin, Namespace("acme/prod"), false),
        ("read:group:a:b", Read, Group("a:b"), true),
        ("read:group:*", Admin, Group("a"), false),
        ("read:node", Read, Node, true),
        ("read:node", Describe, Topic("orders"), true),
        ("read:node", Read, Topic("orders"), false),
        ("read:node", Admin, Node, false),
        ("admin:node", Write, Topic("orders"), true),
        ("admin:node", Admin, Group("a"), true),
    ] {
        let parsed: Grant = grant.parse().unwrap();
        assert_eq!(parsed.allows(action, resource), is_allowed, "{grant}: {action:?} {resource}");
        assert_eq!(parsed.to_string(), grant);
    }
}

#[test]
fn a_grant_that_could_not_mean_what_it_seems_to_is_refused() {
    let topics = ["", "a*b", "a\n", "acme/prod", "persistent://a/b/c"].map(|name| format!("read:topic:{name}"));
    let others = ["", "read", "read:topic", "read:node:a", "describe:node", "write:node", "write:group:a", "own:node"];
    for text in topics.iter().map(String::as_str).chain(others) {
        assert!(text.parse::<Grant>().is_err(), "{text}");
    }
}

#[test]
fn a_user_signs_in_with_its_own_secrets_and_the_record_holds_none() {
    let mut users = UserRecords::default();
    let asked = Change { password: Some("correct horse".into()), add_token: true, ..Default::default() };
    let token = change(&mut users, asked).unwrap().token.unwrap();
    let secret = token.rsplit('.').next().unwrap();
    assert!(["correct horse", secret].iter().all(|it| !String::from_utf8_lossy(&users["a.b"]).contains(it)));

    let by_password = |name, password: &str| PasswordCheck::new(&users, name).verify(password.as_bytes());
    assert_eq!(by_password("a.b", "correct horse").unwrap().user(), Some("a.b"));
    assert_eq!(by_password("a.b", "wrong horse").err(), Some(Refused::Password));
    assert_eq!(by_password("a", "correct horse").err(), Some(Refused::Password));
    assert_eq!(by_token(&users, token.as_bytes()).unwrap().user(), Some("a.b"));
    assert_eq!(by_token(&users, format!("{token}x").as_bytes()).err(), Some(Refused::Token));
    assert!(by_certificate(&users, Some("a.b")).is_ok() && by_certificate(&users, Some("a")).is_err());
}

#[test]
fn a_principal_outlives_a_gain_and_no_loss() {
    let (mut users, grants) = (UserRecords::default(), |text: &str| vec![text.to_owned()]);
    let Changed { user, token } = change(&mut users, Change { add_token: true, ..Default::default() }).unwrap();
    let before = by_token(&users, token.unwrap().as_bytes()).unwrap();
    change(&mut users, Change { grant: grants("read:node"), add_token: true, ..Default::default() }).unwrap();
    let after = before.renewed(&users).unwrap();
    assert!(!before.may(Read, Node) && after.may(Read, Node));

    let revoke = || Change { revoke: grants("read:node"), ..Default::default() };
    change(&mut users, revoke()).unwrap();
    assert!(change(&mut users, revoke()).is_err());
    assert!(after.renewed(&users).is_none() && before.renewed(&users).is_some());
    change(&mut users, Change { remove_tokens: user.token_ids, ..Default::default() }).unwrap();
    assert!(before.renewed(&users).is_none());
}
