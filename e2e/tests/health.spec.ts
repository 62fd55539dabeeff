// Tests that a run uses the current state of tasks and checks, not the health that Nomad recorded at their start.

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expectNoViolations } from "../scenarios/referee.ts";
import { expect, expectExitCode, test } from "../support/fixtures.ts";
import { CLIENT_ADDRESS, LAB_DIR, SECOND, service } from "../support/nomad.ts";
import { Child, freePorts } from "../support/process.ts";
import { makePlan } from "../support/runs.ts";

const CHECK = { Type: "http", Path: "/${NOMAD_ALLOC_INDEX}", Interval: SECOND, Timeout: SECOND };
const withCheckedService = (Provider: string) => ({
  Networks: [{ DynamicPorts: [{ Label: "http" }] }],
  Services: [{ Name: "api", Provider, Address: CLIENT_ADDRESS, PortLabel: "http", Checks: [CHECK] }],
});

test("on real clients, no allocation is stopped while another of its group has a dead task or a failing check", async ({
  lab,
}) => {
  const nomad = await lab.startNomad(1);
  const file = (name: string) => join(lab.dir, name);
  ["0", "1"].forEach((index) => writeFileSync(file(index), ""));
  const serve = ["-m", "http.server", "--bind", CLIENT_ADDRESS, "--directory", lab.dir, "${NOMAD_PORT_http}"];
  const api = service("api", 2, 100, {
    group: withCheckedService("nomad"),
    task: { Config: { command: "python3", args: serve } },
  });
  const crashOnDemand = `while [ ! -e ${file("crash-$NOMAD_ALLOC_INDEX")} ]; do sleep 0.2; done; exit 1`;
  const web = service("web", 2, 100, {
    group: { RestartPolicy: { Attempts: 2, Interval: 3600 * SECOND, Delay: 600 * SECOND, Mode: "delay" } },
    task: { Config: { command: "sh", args: ["-c", crashOnDemand] } },
  });
  const sidecar = { Name: "proxy", Driver: "raw_exec", Config: { command: "sleep", args: ["600"] } };
  (web.TaskGroups as { Tasks: object[] }[])[0].Tasks.push({
    ...sidecar,
    Lifecycle: { Hook: "prestart", Sidecar: true },
  });
  await Promise.all([nomad.deploy(api, 2), nomad.deploy(web, 2)]);
  await nomad.cluster("start-node", "2");
  await expect.poll(async () => (await nomad.nodes()).filter((node) => node.Status === "ready").length).toBe(2);
  const secondAllocId = async (job: string) =>
    (await nomad.allocs(job)).find((alloc) => alloc.Name.endsWith("[1]"))?.ID;

  const webPlan = await makePlan(lab, nomad, "--job", "web");
  writeFileSync(file("crash-1"), "");
  const tasks = async () => nomad.api(`allocation/${await secondAllocId("web")}`);
  await expect.poll(tasks).toMatchObject({ ClientStatus: "running", TaskStates: { main: { State: "pending" } } });
  expect((await makePlan(lab, nomad, "--job", "web")).moves, "a plan that is made now").toEqual([]);
  await expectNoViolations(nomad, webPlan, async () => {
    const run = lab.start(["apply", "-", "--yes"], nomad.env, JSON.stringify(webPlan));
    await run.waitForOutput(
      /warning +1 move is blocked for now, and will wait[^]*Waiting: .*web\.main\[1\] has a task that is not running/,
    );
    expectExitCode(await run.stop("SIGINT"), 3);
  });
  expect(await nomad.allocs("web")).toHaveLength(2);

  rmSync(file("1"));
  const checks = async () =>
    Object.values(await nomad.api<Record<string, unknown>>(`client/allocation/${await secondAllocId("api")}/checks`));
  await expect.poll(checks).toMatchObject([{ Status: "failure" }]);
  const run = lab.start(["apply", "-", "--yes"], nomad.env, JSON.stringify(await makePlan(lab, nomad, "--job", "api")));
  await run.waitForOutput(/Waiting: api\.main\[1\] has a Nomad check that is not passing/);
  await expect
    .poll(async () => (await lab.run(["runs", "--json"], nomad.env)).stdout, "the run's headline says why it waits")
    .toContain("Waiting: api.main[1] has a Nomad check that is not passing.");
  expect(await nomad.allocs("api")).toHaveLength(2);
  writeFileSync(file("1"), "");
  expectExitCode(await run.exited, 0);
  expect(await nomad.healthyNodes("api")).toEqual(["node-01", "node-02"]);
});

test("Consul checks count if Consul is reachable, and the pre-flight warns if it is not", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const port = await freePorts(3);
  const token = crypto.randomUUID();
  const address = `127.0.0.1:${port}`;
  const consul = new Child(join(LAB_DIR, "consul"), [lab.dir, `${port}`, token]);
  // Consul sometimes keeps running after SIGTERM, and this agent has nothing to save.
  lab.onCleanup(() => consul.stop("SIGKILL"));
  const withConsul = (name: string) => ({
    name,
    attributes: { "consul.version": "1.20.0", "consul.datacenter": "dc1" },
  });
  await lab.addNodes(nomad, withConsul("a"));
  await nomad.deploy(service("api", 2, 100, { group: withCheckedService("consul") }), 2);
  await lab.addNodes(nomad, withConsul("b"));

  // Simulated clients register no services, so the test does, with the ID that a real client would use.
  const report = async (alloc: { ID: string }, Status: string) => {
    const ID = `_nomad-task-${alloc.ID}-group-main-api-http`;
    const Check = { CheckID: ID, Name: "api", ServiceID: ID, Status, Output: "s3cr3t" };
    const body = JSON.stringify({ Node: "host", Address: "127.0.0.1", Service: { ID, Service: "api" }, Check });
    const options = { method: "PUT", headers: { "X-Consul-Token": token }, body };
    await expect(async () =>
      expect((await fetch(`http://${address}/v1/catalog/register`, options)).status).toBe(200),
    ).toPass();
  };
  const [first, second] = (await nomad.allocs("api")).sort((a, b) => a.Name.localeCompare(b.Name));
  await Promise.all([report(first, "passing"), report(second, "critical")]);
  const savedPlan = JSON.stringify(await makePlan(lab, nomad));
  const preflight = async (env: object) =>
    (await lab.run(["apply", "-", "--dry-run"], { ...nomad.env, ...env }, savedPlan)).stdout;
  expect(await preflight({})).toMatch(/unknown +The Consul checks of api\.main cannot be read/);
  expect(await preflight({ CONSUL_HTTP_ADDR: address })).toContain("check that CONSUL_HTTP_TOKEN has");
  expect(await preflight({ CONSUL_HTTP_ADDR: "unix:///nonexistent/consul.sock" })).toContain("check CONSUL_HTTP_ADDR");

  const run = lab.start(
    ["apply", "-", "--yes"],
    { ...nomad.env, CONSUL_HTTP_ADDR: address, CONSUL_HTTP_TOKEN: token },
    savedPlan,
  );
  await run.waitForOutput(/Waiting: api\.main\[1\] has a Consul check that is not passing/);
  expect(await nomad.allocs("api")).toHaveLength(2);
  await report(second, "passing");
  await run.waitForOutput(/was placed on b/);
  const replacement = (await nomad.allocs("api")).filter((alloc) => alloc.NodeName === "b");
  await report(replacement[0], "critical");
  const { code, stdout, stderr } = await run.exited;
  expect(code, stdout).toBe(1);
  expect(stdout).toContain("1 of 2 allocations working: api.main[0] has a Consul check");
  expect(stdout + stderr).not.toMatch(new RegExp(`s3cr3t|${token}`));
});
