//! Turns a job file into the model of a job, without registering it.
//!
//! A file may hold secrets, so [`JobFile`] has no `Debug`, and is decoded like any job: all but its placement is
//! dropped.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::model::Job;
use plimsoll_shared::text::hcl_string;
use serde_json::{Value, json};

use crate::wire::{self, WireJob};
use crate::{Client, Error, SharedPaths};

pub struct JobFile {
    pub source: String,
    /// The values of HCL variables, as `nomad job run -var` takes them.
    pub variables: BTreeMap<String, String>,
    /// The job's namespace if the file names none.
    pub namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum JobFileError {
    #[error("it is empty")]
    Empty,
    #[error("it is larger than {} KiB", JobFile::SIZE_LIMIT >> 10)]
    TooLarge,
    #[error("it starts like JSON, but is not valid ({0})")]
    NotJson(serde_json::Error),
    #[error("it is not a job: {0}")]
    NotAJob(String),
    #[error("“{0}” is not the name of a variable; give each as NAME=VALUE")]
    BadVariable(String),
    #[error("it has no variable named {0}; check the spelling")]
    UnknownVariable(String),
    #[error("it is JSON for Nomad's API, which has no variables; leave them out")]
    JsonWithVariables,
    #[error("only Nomad can parse HCL, and this is not a live cluster; convert the file with `nomad job run -output`")]
    NeedsNomad,
    #[error("it reads other files, which Nomad's API cannot; convert it with `nomad job run -output`")]
    ReadsFiles,
    #[error("Nomad cannot parse it: {0}")]
    Invalid(String),
    #[error(transparent)]
    Nomad(Error),
}

impl JobFile {
    pub const SIZE_LIMIT: usize = 1 << 20;

    /// Parses the `NAME=VALUE` of each variable. A later value replaces an earlier one.
    pub fn new<'a>(source: &str, variables: impl IntoIterator<Item = &'a str>) -> Result<Self, JobFileError> {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(is_name_character);
        let variable = |text: &str| match text.split_once('=') {
            Some((name, value)) if is_name(name.trim()) => Ok((name.trim().to_owned(), value.to_owned())),
            // The text after the `=` may be a secret.
            _ => Err(JobFileError::BadVariable(text.split('=').next().unwrap_or_default().to_owned())),
        };
        match source.trim_start_matches('\u{feff}') {
            source if source.len() > Self::SIZE_LIMIT => Err(JobFileError::TooLarge),
            source if source.trim().is_empty() => Err(JobFileError::Empty),
            source => Ok(Self {
                source: source.to_owned(),
                variables: variables.into_iter().map(variable).try_collect()?,
                namespace: None,
            }),
        }
    }

    /// Parses the file. JSON in the form of Nomad's API needs no client.
    pub async fn parse(&self, client: Option<&Client>) -> Result<Job, JobFileError> {
        let mut json = match (self.api_json()?, client) {
            (Some(_), _) if !self.variables.is_empty() => return Err(JobFileError::JsonWithVariables),
            (Some(json), _) => json,
            (None, Some(client)) => {
                let mut json = self.parse_hcl(client, true).await?;
                // Nomad's defaults hide whether the file names a namespace.
                if let Some(namespace) = json.get_mut("Namespace").filter(|_| self.namespace.is_some()) {
                    *namespace = self.parse_hcl(client, false).await?["Namespace"].clone();
                }
                json
            }
            (None, None) => return Err(JobFileError::NeedsNomad),
        };
        remove_nulls(&mut json);
        self.namespace.iter().for_each(|namespace| fill(&mut json, json!({"Namespace": namespace})));
        let job =
            wire::read::<WireJob>(with_defaults(json).to_string()).map_err(|why| JobFileError::NotAJob(why.reason))?;
        let (_, job) = job.into_job(&SharedPaths::default());
        job.map(|(job, _)| job)
            .filter(|job| !job.groups.is_empty())
            .ok_or(JobFileError::NotAJob("it has no group".to_owned()))
    }

    pub fn is_hcl(&self) -> bool {
        matches!(self.api_json(), Ok(None))
    }

    /// `None` for HCL, which also has a JSON syntax.
    fn api_json(&self) -> Result<Option<Value>, JobFileError> {
        if !self.source.trim_start().starts_with(['{', '[']) {
            return Ok(None);
        }
        let mut json: Value = serde_json::from_str(&self.source).map_err(JobFileError::NotJson)?;
        Ok(json.get("job").is_none().then(|| json.get_mut("Job").map(Value::take).unwrap_or(json)))
    }

    /// `nomad job run` refuses a variable that the file does not have, but Nomad's API ignores it.
    fn has_variable(&self, name: &str) -> bool {
        let words = self.source.split(|c| !is_name_character(c)).filter(|word| !word.is_empty());
        words.tuple_windows().any(|(before, word)| matches!(before, "variable" | "var") && word == name)
    }

    /// `-var` reads a value by its variable's type, which only the file knows. A string converts to a number or a
    /// boolean, but a list or a map has to be written as an expression.
    async fn parse_hcl(&self, client: &Client, with_defaults: bool) -> Result<Value, JobFileError> {
        if let Some(name) = self.variables.keys().find(|name| !self.has_variable(name)) {
            return Err(JobFileError::UnknownVariable(name.clone()));
        }
        let is_collection = |value: &str| value.trim_start().starts_with(['[', '{']);
        let parse = async |as_expression: &(dyn Fn(&str) -> bool + Sync)| {
            let line = |(name, value): (&String, &String)| {
                format!("{name} = {}\n", if as_expression(value) { value.clone() } else { hcl_string(value) })
            };
            let variables = self.variables.iter().map(line).join("");
            let body = json!({"JobHCL": self.source, "Variables": variables, "Canonicalize": with_defaults});
            client.put("jobs/parse", "parse-job in the namespace default", &body).read::<Value>().await
        };
        let mut reply = parse(&|_| false).await;
        if matches!(reply, Err(Error::Status { status: 400, .. }))
            && self.variables.values().any(|value| is_collection(value))
        {
            reply = parse(&is_collection).await;
        }
        reply.map_err(|error| match error {
            Error::Status { status: 400, text } if text.contains("filesystem function disabled") => {
                JobFileError::ReadsFiles
            }
            Error::Status { status: 400, text } => {
                JobFileError::Invalid(text.trim_start_matches("Failed to parse job: ").replace("<nil>: ", ""))
            }
            other => JobFileError::Nomad(other),
        })
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

/// Fills in what Nomad would when it registers the job, and drops what a job from `nomad job inspect` has from its
/// past.
fn with_defaults(mut job: Value) -> Value {
    let name = job.get("Name").cloned().unwrap_or(json!(""));
    fill(&mut job, json!({"ID": name, "Type": "service", "Priority": 50}));
    for field in ["Status", "Stop", "Stable", "Version", "Periodic", "ParameterizedJob", "ParentID"] {
        job.as_object_mut().map(|fields| fields.remove(field));
    }
    for group in items(&mut job, "/TaskGroups") {
        fill(group, json!({"Count": 1, "EphemeralDisk": {"SizeMB": 300}, "Tasks": []}));
        add_connect_tasks(group);
        for task in items(group, "/Tasks") {
            let has_cores = task.pointer("/Resources/Cores").and_then(Value::as_u64).is_some_and(|cores| cores > 0);
            fill(task, json!({"Resources": {"CPU": if has_cores { 0 } else { 100 }, "MemoryMB": 300}}));
            items(task, "/Resources/Devices").for_each(|device| fill(device, json!({"Count": 1})));
        }
    }
    job
}

/// Nomad adds a proxy task for each Connect sidecar or gateway that has none.
fn add_connect_tasks(group: &mut Value) {
    let has_proxy = |service: &&mut Value| {
        ["/Connect/SidecarService", "/Connect/Gateway"].iter().any(|at| service.pointer(at).is_some())
    };
    let proxies = items(group, "/Services").filter(has_proxy).map(|service| {
        let mut task = service.pointer("/Connect/SidecarTask").cloned().unwrap_or(json!({}));
        let name = format!("connect-proxy-{}", service["Name"].as_str().unwrap_or_default());
        // A `sidecar_task` block that has been canonicalized has empty strings for what it does not set.
        task.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| *value != "" && *value != json!({})));
        let lifecycle = json!({"Hook": "prestart", "Sidecar": true});
        let resources = json!({"CPU": 250, "MemoryMB": 128});
        fill(&mut task, json!({"Name": name, "Driver": "docker", "Lifecycle": lifecycle, "Resources": resources}));
        task
    });
    let proxies = proxies.collect_vec();
    let is_proxy = |task: &Value| task["Kind"].as_str().is_some_and(|kind| kind.starts_with("connect-"));
    if let Some(tasks) =
        group.get_mut("Tasks").and_then(Value::as_array_mut).filter(|tasks| !tasks.iter().any(is_proxy))
    {
        tasks.extend(proxies);
    }
}

fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Adds each field of `defaults` that `object` does not have, at any depth.
fn fill(object: &mut Value, defaults: Value) {
    let (Some(fields), Value::Object(defaults)) = (object.as_object_mut(), defaults) else { return };
    for (name, default) in defaults {
        fill(fields.entry(name).or_insert_with(|| default.clone()), default);
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
