// Coverage over time, its remedies, and what machines read of it, on a real Nomad.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Coverage } from "../support/contract.ts";
import { KEY, expect, getJson, test } from "../support/fixtures.ts";
import { policy, service, system } from "../support/nomad.ts";
import { headline, panel, screenshots, signIn } from "../support/pages.ts";
import { Child, ROOT } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";

const NO_DEPLOYMENT = { Update: { MaxParallel: 0 } };
const tasksThat = (manner: string, job: object = {}) => ({
  job: { Meta: { "lab.tasks": manner }, ...job },
  group: { Update: undefined },
});

test("a crash is told with its last event, outlives collection, and is cured by evaluating again", async ({
  lab,
  page,
}) => {
  const nomad = await lab.nomad(1, { ACL: "true" });
  const cure = join(lab.dir, "cure");
  const task = { Config: { command: "/bin/sh", args: ["-c", `test -e ${cure} || exit 3; exec sleep 600`] } };
  const group = { RestartPolicy: { Attempts: 0, Mode: "fail" }, ...NO_DEPLOYMENT };
  const NOMAD_TOKEN = await nomad.tokenWith(policy("operate"), policy("evaluate"));
  const { url, child } = await lab.serve({ ...nomad.env, NOMAD_TOKEN }, "--resync", "1s");
  await page.goto(`${url}/coverage/default/agent`);
  await expect(headline(page)).toContainText("There is no job agent");

  await nomad.register(system("agent", 64, { task, group }));
  const missing = panel(page, "Missing");
  await expect(missing).toContainText(/node-01 ran a copy that failed\. The last event of main is “.*Exit Code: 3/);
  await expect(missing).toContainText(/Missing for \d+ s, since [\d: -]+\./);
  expect((await lab.run(["check"], nomad.env)).stdout).toContain("Exit Code: 3");
  await screenshots(page, "job-failed");

  await expect.poll(() => nomad.api("system/gc", {}).then(() => nomad.allocs("agent"))).toEqual([]);
  await expect(missing).toContainText(/that Nomad has since collected\..*Exit Code: 3/);
  await expect(headline(page)).toHaveText("agent 0/1");
  expect((await lab.run(["check"], nomad.env)).code).toBe(1);

  writeFileSync(cure, "");
  await signIn(page);
  await missing.getByRole("button", { name: "Evaluate again…" }).click();
  const dialog = page.getByRole("dialog", { name: "Evaluate again" });
  await expect(dialog).toContainText("It starts a copy on node-01.");
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect(dialog).toContainText("of agent is complete.");
  await expect(headline(page)).toHaveText("agent 1/1");
  expect(child.stderr).toMatch(/audit: write="evaluate" object="agent" outcome="done" by="the operator key/);
});

test("a running sidecar does not cover for a main task that crashes", async ({ lab }) => {
  const nomad = await lab.nomad(1);
  const { url } = await lab.serve(nomad.env, "--resync", "1s");
  const cure = join(lab.dir, "cure");
  const task = (Name: string, script: string, Lifecycle?: object) => ({
    Name,
    Driver: "raw_exec",
    Config: { command: "/bin/sh", args: ["-c", script] },
    Lifecycle,
  });
  const Tasks = [
    task("main", `test -e ${cure} || exit 3; exec sleep 600`),
    task("proxy", "exec sleep 600", { Hook: "prestart", Sidecar: true }),
    task("tidy", "true", { Hook: "poststop" }),
  ];
  const RestartPolicy = { Attempts: 100, Delay: 3e9, Interval: 600e9, Mode: "delay" };
  await nomad.register(system("agent", 64, { group: { Tasks, RestartPolicy, ...NO_DEPLOYMENT } }));

  const crashed = /node-01 has a copy that is pending after a fault\. The last event of main is .*Exit Code: 3/;
  const served = async () => (await fetch(`${url}/api/v1/coverage/default/agent`)).text();
  await expect.poll(served).toMatch(crashed);
  await expect.poll(async () => (await lab.run(["check"], nomad.env)).stdout).toMatch(crashed);
  expect(await nomad.healthy("agent"), "what Nomad calls running").toEqual(["node-01"]);
  writeFileSync(cure, "");
  expect((await lab.run(["check", "--wait"], nomad.env)).code).toBe(0);
  await expect.poll(served).toContain('"headline":"1/1"');
});

test("an evaluation evicts only where its preview said so", async ({ lab, page, log }) => {
  log.allow(/409/);
  const nomad = await lab.nomad(0, { PREEMPT: "false" });
  await lab.join(nomad, "a", "b");
  const on = (name: string, Priority: number) => ({
    job: { Priority, Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: name }] },
  });
  await nomad.deploy(service("leaving", 1, 4000, on("a", 50)), 1);
  await nomad.deploy(service("minor", 1, 4000, on("b", 20)), 1);
  await nomad.register(system("agent", 256));
  await expect.poll(() => nomad.api<unknown[]>("evaluations?status=blocked")).toHaveLength(1);
  // A purge frees the room, and wakes no evaluation.
  await nomad.api("job/leaving?purge=true", undefined, "DELETE");

  // The job is made to look an hour old, and so past its grace.
  const rewrite = (body: string) =>
    body
      .replace(/"SubmitTime":\d+/g, `"SubmitTime":${Date.now() - 3.6e6}000000`)
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  await page.goto(
    `${(await lab.serve({ NOMAD_ADDR: await proxy(lab, nomad, { rewrite }) })).url}/coverage/default/agent`,
  );
  await expect(panel(page, "Missing")).toContainText("a would take the job now, but Nomad has not looked again.");
  await expect(panel(page, "Missing")).toContainText(
    "Preemption is off for system jobs. Switched on, it would make room.",
  );
  await page.getByRole("link", { name: "Coverage" }).click();
  const [all, dialog] = [
    page.getByRole("button", { name: "Evaluate all again…" }),
    page.getByRole("dialog", { name: "Evaluate again" }),
  ];
  await all.click();
  await dialog.getByRole("button", { name: "Sign in to evaluate" }).click();
  await page.getByLabel("Operator key").fill(KEY);
  await page.keyboard.press("Enter");
  await expect(dialog.getByRole("listitem")).toHaveText("agentIt starts a copy on a.");

  await nomad.configure({ PreemptionConfig: { SystemSchedulerEnabled: true } });
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect(dialog.getByRole("alert")).toContainText(
    "may evict work of a lower priority on b, which the preview did not say",
  );
  expect(await nomad.allocs("agent")).toEqual([]);

  await expect(async () => {
    await page.keyboard.press("Escape");
    await all.click();
    await expect(dialog).toContainText("It may evict work of a lower priority on b.", { timeout: 1000 });
  }).toPass();
  await screenshots(page, "evaluate");
  await dialog.getByRole("button", { name: "Evaluate 1 job" }).click();
  await expect.poll(() => nomad.healthy("agent")).toEqual(["a", "b"]);
  expect((await nomad.allocs("minor")).map((alloc) => alloc.DesiredStatus)).toEqual(["evict"]);
});

test("like reasons are grouped, a sick node is a column, and what is copied works", async ({ lab, page, context }) => {
  const nomad = await lab.nomad();
  const sick = [1, 2, 3, 4, 5].map((number) => ({
    name: `sick-${number}`,
    drivers: { docker: "unhealthy", raw_exec: "healthy" },
  }));
  await lab.join(nomad, "well", "closed", { name: "apart", pool: "gpu" }, { name: "worst", drivers: {} }, ...sick);
  await nomad.setEligibility("closed", "ineligible");
  await nomad.deploy(system("logs", 64, { task: { Driver: "docker" } }), 1);
  await nomad.deploy(system("metrics", 64), 6);
  await nomad.register(system("patch", 64, tasksThat("finish", { Type: "sysbatch" })));
  const { url } = await lab.serve(nomad.env);

  await page.goto(`${url}/coverage`);
  await expect(panel(page, "System jobs").getByRole("listitem")).toContainText(["logs", "metrics"]);
  await expect(panel(page, "Sysbatch jobs")).toContainText(/patch\s*6\/7.*Not completed on worst\./);
  const matrix = panel(page, "Jobs on nodes");
  await expect(matrix.getByRole("columnheader").first()).toHaveText("worst");
  await expect(matrix.getByTitle("logs on sick-3: missing (docker unhealthy)")).toBeVisible();
  await screenshots(page, "coverage-sick");

  await matrix.getByTitle("logs on worst").click();
  const missing = panel(page, "Missing");
  await expect(missing.getByRole("heading", { level: 3 })).toHaveText([
    "5 nodes: docker unhealthy",
    "1 node: no docker driver",
  ]);
  await expect(panel(page, "Unavailable")).toContainText("closed is marked ineligible.");
  await expect(panel(page, "Excluded")).toContainText("apart is in the pool gpu, and the job runs in default.");
  await screenshots(page, "job-sick");
  await missing.getByRole("button", { name: "Explain each" }).click();
  await expect(missing).toContainText("sick-5 has an unhealthy docker driver, which says “Unhealthy”.");
  const ui = `${nomad.address}/ui/clients/${await nomad.nodeId("sick-1")}?region=global`;
  await expect(missing.getByRole("link", { name: "Open in Nomad" }).first()).toHaveAttribute("href", ui);

  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await page.getByRole("button", { name: "Copy as Markdown" }).click();
  await expect
    .poll(clipboard)
    .toMatch(/`logs` \*\*1\/7, 1 ineligible\*\*[^]*5 nodes: docker unhealthy[^]*\/coverage\/default\/logs\n$/);
  // As on plain HTTP, where there is no clipboard API.
  await page.evaluate(() => Object.defineProperty(window, "isSecureContext", { value: false }));
  await panel(page, "Unavailable").getByRole("button", { name: "Copy" }).click();
  await expect.poll(clipboard).toMatch(/^nomad node eligibility/);
  expect(await new Child("sh", ["-c", await clipboard()], nomad.env).ended).toMatchObject({ code: 0 });
  await expect(headline(page)).toHaveText("logs 2/8");

  const codes = await Promise.all(
    [["patch"], ["patch", "--node", "well"]].map(async (args) => (await lab.run(["check", ...args], nomad.env)).code),
  );
  expect(codes).toEqual([1, 0]);
});

test("a fresh copy is starting, until its time is up and it is stuck", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "slow");
  await nomad.register(system("agent", 64, tasksThat("stall")));
  await expect.poll(() => nomad.allocs("agent")).toHaveLength(1);
  const { jobs } = JSON.parse((await lab.run(["check", "--json"], nomad.env)).stdout) as Coverage;
  expect(jobs).toMatchObject([
    { headline: "0/1, 1 starting", nodes: [{ reasons: [{ kind: "pending", label: "starting" }] }] },
  ]);

  // All is made to look so old that a few seconds of grace are left. Nothing else changes after that.
  const born = Date.now() - 112_000;
  const rewrite = (body: string) =>
    body
      .replace(/"(SubmitTime|CreateTime)":\d+/g, `"$1":${born}000000`)
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  await page.goto(
    `${(await lab.serve({ NOMAD_ADDR: await proxy(lab, nomad, { rewrite }) })).url}/coverage/default/agent`,
  );
  await expect(panel(page, "Missing")).toContainText("slow has a copy that is stuck pending");
  expect(Date.now()).toBeGreaterThanOrEqual(born + 120_000);
  await expect(headline(page)).toHaveText("agent 0/1");
});

test("whole coverage shows old versions, and a node at risk does lose the job", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a");
  const fleet = await lab.join(nomad, "b");
  await nomad.deploy(system("agent", 64, { group: NO_DEPLOYMENT }), 2);
  await page.goto(`${(await lab.serve(nomad.env)).url}/coverage/default/agent`);
  await fleet.stop();
  await lab.join(nomad, { name: "b", drivers: { raw_exec: "unhealthy" } });
  await expect(panel(page, "At risk")).toContainText("1 node: raw_exec unhealthy");

  await nomad.configure({ PauseEvalBroker: true });
  // Nomad updates nodes in a random order, so both must be taken at once.
  await nomad.register(system("agent", 65, { group: { Update: { MaxParallel: 2, MinHealthyTime: 1e9 } } }));
  await expect(headline(page)).toHaveText("agent 2/2, 2 outdated, 1 at risk");
  await expect(panel(page, "Outdated")).toContainText("2 nodes: version 0");
  await screenshots(page, "job-at-risk");
  expect([(await lab.run(["check"], nomad.env)).code, (await lab.run(["check", "--latest"], nomad.env)).code]).toEqual([
    0, 1,
  ]);
  await nomad.configure({ PauseEvalBroker: false });
  await expect(headline(page)).toHaveText("agent 1/2");
  await expect.poll(() => nomad.healthy("agent")).toEqual(["a"]);
});

test("an Enterprise quota makes a node that fits unknown", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "one");
  await nomad.configure({ PauseEvalBroker: true });
  await nomad.register(system("agent", 64));
  const rewrite = (body: string) => body.replaceAll('"Quota":""', '"Quota":"lean"');
  const { stdout } = await lab.run(["check"], { NOMAD_ADDR: await proxy(lab, nomad, { rewrite }) });
  expect(stdout).toContain(
    "one cannot be judged: the job fits, but Plimsoll does not evaluate its namespace's quota, lean.",
  );
});

test("the metrics pass promtool and have what the rules ask for, and all goes stale with Nomad", async ({
  lab,
  page,
}) => {
  const nomad = await lab.threeOfFour();
  const { url } = await lab.serve(nomad.env);
  const read = async (path: string) => (await fetch(`${url}/${path}`)).text();
  await expect.poll(() => read("metrics")).toContain('plimsoll_mirror_current{region="global"} 1');
  const metrics = await read("metrics");
  expect(await new Child("promtool", ["check", "metrics"], {}, metrics).ended).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
  const asked = readFileSync(join(ROOT, "deploy/alerts.yml"), "utf8").match(/plimsoll_(coverage|mirror)_\w+/g) ?? [
    "none",
  ];
  expect(asked.filter((name) => !metrics.includes(`\n${name}{`))).toEqual([]);
  expect((await getJson<Coverage>(`${url}/api/v1/coverage`)).jobs).toMatchObject([{ covered: 3 }]);
  const badges = [await read("badge/default/autoscaler.svg"), await read("badge/default/none.svg")];

  await nomad.cluster("stop-server");
  await expect.poll(() => read("metrics")).toContain('plimsoll_mirror_current{region="global"} 0');
  await page.setContent([...badges, await read("badge/default/autoscaler.svg")].join("<br>"));
  await expect(page.locator("svg title")).toHaveText(["autoscaler: 3/4", "none: unknown", "autoscaler: stale: 3/4"]);
  await page.screenshot({
    path: join(ROOT, "e2e/screenshots/badges.png"),
    clip: { x: 0, y: 0, width: 320, height: 90 },
  });
});
