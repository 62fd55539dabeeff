// Tests coverage on a real Nomad: how it changes over time, its remedies, metrics and badges.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Coverage } from "../support/api-types.ts";
import { OPERATOR_KEY, expect, expectExitCode, getJson, test } from "../support/fixtures.ts";
import { readPolicy, service, systemJob } from "../support/nomad.ts";
import { headline, panel, saveScreenshots, signIn } from "../support/pages.ts";
import { Child } from "../support/process.ts";
import { startProxy } from "../support/proxy.ts";

const GRACE_PERIOD = 120_000;
const NO_DEPLOYMENT = { Update: { MaxParallel: 0 } };
const withTaskBehaviour = (behaviour: string, job: object = {}) => ({
  job: { Meta: { "lab.tasks": behaviour }, ...job },
  group: { Update: undefined },
});

test("a crash is reported with its last event, even after garbage collection, and a new evaluation fixes it", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(1, { ACL: "true" });
  const fixFile = join(lab.dir, "fixed");
  const task = { Config: { command: "/bin/sh", args: ["-c", `test -e ${fixFile} || exit 3; exec sleep 600`] } };
  const group = { RestartPolicy: { Attempts: 0, Mode: "fail" }, ...NO_DEPLOYMENT };
  const NOMAD_TOKEN = await nomad.createToken(readPolicy("operate"), readPolicy("evaluate"));
  const { url, child } = await lab.serve({ ...nomad.env, NOMAD_TOKEN }, "--resync", "1s");
  await page.goto(`${url}/coverage/default/agent`);
  await expect(headline(page)).toContainText("There is no job agent");

  await nomad.register(systemJob("agent", 64, { task, group }));
  const missing = panel(page, "Missing");
  await expect(missing).toContainText(
    /node-01 ran an allocation that failed\. The last event of main is “.*Exit Code: 3/,
  );
  await expect(missing).toContainText(/Missing for \d+ s, since [\d: -]+\sUTC\./);
  expect((await lab.run(["check"], nomad.env)).stdout).toContain("Exit Code: 3");
  await saveScreenshots(page, "job-failed");

  await expect.poll(() => nomad.api("system/gc", {}).then(() => nomad.allocs("agent"))).toEqual([]);
  await expect(missing).toContainText(/and has since been garbage-collected\..*Exit Code: 3/);
  await expect(headline(page)).toHaveText("agent 0/1");
  expectExitCode(await lab.run(["check"], nomad.env), 1);

  writeFileSync(fixFile, "");
  await signIn(page);
  await missing.getByRole("button", { name: "Evaluate again…" }).click();
  const dialog = page.getByRole("dialog", { name: "Evaluate again" });
  await expect(dialog).toContainText("It starts an allocation on node-01.");
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect(dialog).toContainText("of agent is complete.");
  await expect(headline(page)).toHaveText("agent 1/1");
  expect(child.stderr).toMatch(/audit: write="evaluate" object="agent" outcome="done" by="the operator key/);
});

test("a node is not covered if the main task crashes while its sidecar runs", async ({ lab }) => {
  const nomad = await lab.startNomad(1);
  const { url } = await lab.serve(nomad.env, "--resync", "1s");
  const fixFile = join(lab.dir, "fixed");
  const task = (Name: string, script: string, Lifecycle?: object) => ({
    Name,
    Driver: "raw_exec",
    Config: { command: "/bin/sh", args: ["-c", script] },
    Lifecycle,
  });
  const Tasks = [
    task("main", `test -e ${fixFile} || exit 3; exec sleep 600`),
    task("proxy", "exec sleep 600", { Hook: "prestart", Sidecar: true }),
    task("tidy", "true", { Hook: "poststop" }),
  ];
  const RestartPolicy = { Attempts: 100, Delay: 3e9, Interval: 600e9, Mode: "delay" };
  await nomad.register(systemJob("agent", 64, { group: { Tasks, RestartPolicy, ...NO_DEPLOYMENT } }));

  const crashed =
    /node-01 has an allocation that is pending after a task failure\. The last event of main is .*Exit Code: 3/;
  const coverageJson = async () => (await fetch(`${url}/api/v1/coverage/default/agent`)).text();
  await expect.poll(coverageJson).toMatch(crashed);
  await expect.poll(async () => (await lab.run(["check"], nomad.env)).stdout).toMatch(crashed);
  expect(await nomad.healthyNodes("agent"), "what Nomad calls running").toEqual(["node-01"]);
  writeFileSync(fixFile, "");
  expectExitCode(await lab.run(["check", "--wait"], nomad.env), 0);
  await expect.poll(coverageJson).toContain('"headline":"1/1"');
});

test("an evaluation preempts only on the nodes that its preview named", async ({ lab, page, browserConsole }) => {
  browserConsole.allow(/409/);
  const nomad = await lab.startNomad(0, { PREEMPT: "false" });
  await lab.addNodes(nomad, "a", "b");
  const pinnedTo = (name: string, Priority: number) => ({
    job: { Priority, Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: name }] },
  });
  await nomad.deploy(service("leaving", 1, 4000, pinnedTo("a", 50)), 1);
  await nomad.deploy(service("minor", 1, 4000, pinnedTo("b", 20)), 1);
  await nomad.register(systemJob("agent", 256));
  await expect.poll(() => nomad.api<unknown[]>("evaluations?status=blocked")).toHaveLength(1);
  // A purge frees the memory without triggering an evaluation.
  await nomad.api("job/leaving?purge=true", undefined, "DELETE");

  // Make the job look an hour old, so that its grace period is over.
  const rewrite = (body: string) =>
    body
      .replace(/"SubmitTime":\d+/g, `"SubmitTime":${Date.now() - 3.6e6}000000`)
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  await page.goto(
    `${(await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) })).url}/coverage/default/agent`,
  );
  await expect(panel(page, "Missing")).toContainText(
    "a could run the job now, but Nomad has not evaluated the job again.",
  );
  await expect(panel(page, "Missing")).toContainText(
    "Preemption is off for system jobs. Turning it on would free enough capacity.",
  );
  // The preview's route rejects the parameters of a page, such as this one.
  await page.goto(new URL("/coverage?range=1h", page.url()).href);
  const all = page.getByRole("button", { name: "Evaluate all again…" });
  const dialog = page.getByRole("dialog", { name: "Evaluate again" });
  await all.click();
  await dialog.getByRole("button", { name: "Sign in to evaluate" }).click();
  await page.getByLabel("Operator key").fill(OPERATOR_KEY);
  await page.keyboard.press("Enter");
  await expect(dialog.getByRole("listitem")).toHaveText("agentIt starts an allocation on a.");

  await nomad.configureScheduler({ PreemptionConfig: { SystemSchedulerEnabled: true } });
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect(dialog.getByRole("alert")).toContainText(
    "may preempt lower-priority allocations on b, which the preview did not show",
  );
  expect(await nomad.allocs("agent")).toEqual([]);

  await expect(async () => {
    await page.keyboard.press("Escape");
    await all.click();
    await expect(dialog).toContainText("It may preempt lower-priority allocations on b.", { timeout: 1000 });
  }).toPass();
  await saveScreenshots(page, "evaluate");
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect.poll(() => nomad.healthyNodes("agent")).toEqual(["a", "b"]);
  expect((await nomad.allocs("minor")).map((alloc) => alloc.DesiredStatus)).toEqual(["evict"]);
});

test("equal reasons are grouped, the worst node is the first column, and copied commands work", async ({
  lab,
  page,
  context,
}) => {
  const nomad = await lab.startNomad();
  const unhealthyNodes = [1, 2, 3, 4, 5].map((number) => ({
    name: `sick-${number}`,
    drivers: { docker: "unhealthy", raw_exec: "healthy" },
  }));
  await lab.addNodes(
    nomad,
    "well",
    "closed",
    { name: "apart", pool: "gpu" },
    { name: "worst", drivers: {} },
    ...unhealthyNodes,
  );
  await nomad.setEligibility("closed", "ineligible");
  await nomad.deploy(systemJob("logs", 64, { task: { Driver: "docker" } }), 1);
  await nomad.deploy(systemJob("metrics", 64), 6);
  await nomad.register(systemJob("patch", 64, withTaskBehaviour("finish", { Type: "sysbatch" })));
  const { url } = await lab.serve(nomad.env);

  await page.goto(`${url}/coverage`);
  await expect(panel(page, "System jobs").getByRole("listitem")).toContainText(["logs", "metrics"]);
  await expect(panel(page, "Sysbatch jobs")).toContainText(/patch\s*6\/7.*filtered worst: no raw_exec driver/);
  const matrix = panel(page, "Jobs on nodes");
  await expect(matrix.getByRole("columnheader").first()).toHaveText("worst");
  await expect(matrix.getByTitle("logs on sick-3: missing (docker unhealthy)")).toBeVisible();
  await saveScreenshots(page, "coverage-sick");

  await matrix.getByTitle("logs on worst").click();
  const missing = panel(page, "Missing");
  await expect(missing.getByRole("heading", { level: 3 })).toHaveText([
    "5 nodes: docker unhealthy",
    "1 node: no docker driver",
  ]);
  await expect(panel(page, "Unavailable")).toContainText("closed is marked ineligible.");
  await expect(panel(page, "Excluded")).toContainText(
    "apart is in the node pool “gpu”, but the job's pool is “default”.",
  );
  await saveScreenshots(page, "job-sick");
  await missing.getByRole("button", { name: "Explain each" }).click();
  await expect(missing).toContainText("sick-5 has an unhealthy docker driver, which reports “Unhealthy”.");
  const ui = `${nomad.address}/ui/clients/${await nomad.nodeId("sick-1")}?region=global`;
  await expect(missing.getByRole("link", { name: "Open in Nomad" }).first()).toHaveAttribute("href", ui);

  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await page.getByRole("button", { name: "Copy as Markdown" }).click();
  await expect
    .poll(clipboard)
    .toMatch(/`logs` \*\*1\/7, 1 ineligible\*\*[^]*5 nodes: docker unhealthy[^]*\/coverage\/default\/logs\n$/);
  // Simulate a page served over plain HTTP, which has no clipboard API.
  await page.evaluate(() => Object.defineProperty(window, "isSecureContext", { value: false }));
  await panel(page, "Unavailable").getByRole("button", { name: "Copy" }).click();
  await expect.poll(clipboard).toMatch(/^nomad node eligibility/);
  expect(await new Child("sh", ["-c", await clipboard()], nomad.env).exited).toMatchObject({ code: 0 });
  await expect(headline(page)).toHaveText("logs 2/8");

  const codes = await Promise.all(
    [["patch"], ["patch", "--node", "well"]].map(async (args) => (await lab.run(["check", ...args], nomad.env)).code),
  );
  expect(codes).toEqual([1, 0]);
});

test("a pending allocation counts as starting, and as stuck when its grace period ends", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "slow");

  // Make the job and its allocation look so old that only a few seconds of the two-minute grace period are left.
  // The seconds count from when Plimsoll first receives the job, so its start-up time does not matter.
  let createdAt: number | undefined;
  const rewrite = (body: string) =>
    body
      .replace(/"(SubmitTime|CreateTime)":[1-9]\d*/g, (_, field: string) => {
        if (field === "SubmitTime") createdAt ??= Date.now() - GRACE_PERIOD + 8_000;
        return `"${field}":${createdAt ?? Date.now()}000000`;
      })
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) }, "--resync", "1h");
  await page.goto(`${url}/coverage/default/agent`);
  await expect(headline(page)).toContainText("There is no job agent");

  await nomad.register(systemJob("agent", 64, withTaskBehaviour("stall")));
  await expect.poll(() => nomad.allocs("agent")).toHaveLength(1);
  await expect(headline(page)).toHaveText("agent 0/1, 1 starting");
  const { jobs } = JSON.parse((await lab.run(["check", "--json"], nomad.env)).stdout) as Coverage;
  expect(jobs).toMatchObject([
    { headline: "0/1, 1 starting", nodes: [{ reasons: [{ kind: "pending", label: "starting" }] }] },
  ]);

  // Nothing changes in Nomad from here on, so only Plimsoll's timer can update the page.
  await expect(panel(page, "Missing")).toContainText("slow has an allocation that is stuck pending");
  expect(Date.now()).toBeGreaterThanOrEqual((createdAt ?? Infinity) + GRACE_PERIOD);
  await expect(headline(page)).toHaveText("agent 0/1");
});

test("complete coverage still shows outdated versions, and a node at risk really loses the job", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  const fleet = await lab.addNodes(nomad, "b");
  await nomad.deploy(systemJob("agent", 64, { group: NO_DEPLOYMENT }), 2);
  await page.goto(`${(await lab.serve(nomad.env)).url}/coverage/default/agent`);
  await fleet.stop();
  await lab.addNodes(nomad, { name: "b", drivers: { raw_exec: "unhealthy" } });
  await expect(panel(page, "At risk")).toContainText("1 node: raw_exec unhealthy");

  await nomad.configureScheduler({ PauseEvalBroker: true });
  // Nomad updates nodes in random order, so both must be updated at once.
  await nomad.register(systemJob("agent", 65, { group: { Update: { MaxParallel: 2, MinHealthyTime: 1e9 } } }));
  await expect(headline(page)).toHaveText("agent 2/2, 2 outdated, 1 at risk");
  await expect(panel(page, "Outdated")).toContainText("2 nodes: version 0");
  await saveScreenshots(page, "job-at-risk");
  expectExitCode(await lab.run(["check"], nomad.env), 0);
  expectExitCode(await lab.run(["check", "--latest"], nomad.env), 1);
  await nomad.configureScheduler({ PauseEvalBroker: false });
  await expect(headline(page)).toHaveText("agent 1/2");
  await expect.poll(() => nomad.healthyNodes("agent")).toEqual(["a"]);
});

test("with an Enterprise quota, a node on which the job fits is reported as unknown", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one");
  await nomad.configureScheduler({ PauseEvalBroker: true });
  await nomad.register(systemJob("agent", 64));
  const rewrite = (body: string) => body.replaceAll('"Quota":""', '"Quota":"lean"');
  const { stdout } = await lab.run(["check"], { NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) });
  expect(stdout).toContain(
    "one cannot be checked: the job fits, but Plimsoll does not evaluate its namespace's quota, lean.",
  );
});

test("the metrics pass promtool, and go stale when Nomad stops", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const { url } = await lab.serve(nomad.env);
  const read = async (path: string) => (await fetch(`${url}/${path}`)).text();
  await expect.poll(() => read("metrics")).toContain('plimsoll_mirror_current{region="global"} 1');
  const metrics = await read("metrics");
  expect(await new Child("promtool", ["check", "metrics"], {}, metrics).exited).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
  expect((await getJson<Coverage>(`${url}/api/v1/coverage`)).jobs).toMatchObject([{ covered: 3 }]);
  const badges = [await read("badge/default/autoscaler.svg"), await read("badge/default/none.svg")];

  await nomad.cluster("stop-server");
  await expect.poll(() => read("metrics")).toContain('plimsoll_mirror_current{region="global"} 0');
  badges.push(await read("badge/default/autoscaler.svg"));
  const titles = badges.map((svg) => /<svg[^]*<title>(.*?)<\/title>/.exec(svg)?.[1]);
  expect(titles).toEqual(["autoscaler: 3/4", "none: unknown", "autoscaler: stale: 3/4"]);
});
