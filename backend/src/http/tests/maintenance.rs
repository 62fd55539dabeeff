//! Tests of the routes for drains, rolling maintenances and job files.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_maintenance_is_previewed_started_and_handed_back_as_json() {
    let app = app(Role::Viewer);
    let post = async |path: &str, body: &Value| send(&app, &format!("POST /api/v1/{path}"), &[BEARER], body).await;
    let preview =
        get(&app, "/api/v1/maintenance-preview?node=node-12&method=start-first&reason=patch").await.into_body();
    let preflight = post("maintenance-preflight", &preview["request"]).await.into_body();
    let id = post("maintenance", &preview["request"]).await.body()["id"].as_str().unwrap().to_owned();
    let report_when = async |pointer: &str, wanted: Value| {
        for _ in 0..600 {
            let mut report = get(&app, &format!("/api/v1/maintenance/{id}")).await.into_body();
            if report.pointer(pointer) == Some(&wanted) {
                report["log"].as_array_mut().unwrap().truncate(1);
                return report;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        panic!("{pointer} never became {wanted}");
    };
    let handed_over = report_when("/nodes/0/handed_over", json!(true)).await;

    let findings = get(&app, "/api/v1/findings").await.into_body();
    let mut titles = findings["findings"].as_array().unwrap().iter().map(|finding| &finding["title"]);
    assert!(titles.any(|title| title == "node-12 is in maintenance"), "{findings}");
    let missing = r#"plimsoll_coverage_missing_nodes{namespace="default",nomad_job="autoscaler",region="global",type="system"} 0"#;
    assert!(get_text(&app, "/metrics").await.contains(missing));

    assert_eq!(post(&format!("maintenance/{id}"), &json!({"command": "done", "node": "node-01"})).await.status(), 409);
    assert_eq!(post(&format!("maintenance/{id}"), &json!({"command": "done", "node": "node-12"})).await.status(), 202);
    report_when("/state", json!("done")).await;
    insta::assert_snapshot!(format!("{:#}", json!([preview, preflight, handed_over])).replace(&id, "ID"));
}

#[tokio::test(start_paused = true)]
async fn the_server_refuses_a_request_that_has_a_command_or_a_misspelt_option() {
    let app = app(Role::Viewer);
    let request = get(&app, "/api/v1/maintenance-preview?node=node-01").await.body()["request"].clone();
    let (mut with_command, mut misspelt) = (request.clone(), request);
    with_command["command"] = json!("reboot");
    misspelt["options"] = json!({"metod": "start-first"});
    for (body, field) in [(with_command, "command"), (misspelt, "metod")] {
        let response = send(&app, "POST /api/v1/maintenance", &[BEARER], &body).await;
        assert!(response.body()["error"].as_str().is_some_and(|error| error.contains(field)), "{}", response.body());
    }
    assert_eq!(get(&app, "/api/v1/maintenance").await.body()["maintenances"], json!([]));
}

#[tokio::test]
async fn a_job_file_in_json_is_checked_for_any_viewer_and_no_reply_has_its_secrets() {
    const SECRET: &str = "hunter2";
    let app = app(Role::ReadOnly);
    let job = |memory: Value| {
        let task =
            json!({"Name": "t", "Driver": "docker", "Env": {"PASSWORD": SECRET}, "Resources": {"MemoryMB": memory}});
        let groups = json!([{"Name": "g", "Tasks": [task]}]);
        json!({"Job": {"ID": "agent", "Type": "system", "Meta": {"key": SECRET}, "TaskGroups": groups}}).to_string()
    };
    let bodies = [
        json!({"source": job(json!(64))}),
        json!({"source": job(json!(512))}),
        json!({"source": job(json!(SECRET))}),
        json!({"source": job(json!(64)), "variables": [format!("password={SECRET}")]}),
        json!({"source": job(json!(64)), "variables": [format!("pass word={SECRET}")]}),
        json!({"source": format!("{{\"Job\": {SECRET}")}),
        json!({"source": "[]"}),
        json!({"source": " "}),
        json!({"source": "job \"a\" {}"}),
        json!({"source": "#".repeat(1 << 20) + "#"}),
    ];
    let mut answers = Vec::new();
    for body in &bodies {
        let (parts, reply) = send(&app, "POST /api/v1/what-if/job", &[], body).await.into_parts();
        assert!(!reply.to_string().contains(SECRET), "{reply}");
        answers.push(format!(
            "{} {}",
            parts.status.as_u16(),
            reply.get("error").unwrap_or(&reply["answer"]["headline"])
        ));
    }
    insta::assert_snapshot!(answers.join("\n"));
}
