// Tests changing the scheduler's settings on a real Nomad, and simulated responses from servers too old to install.

import type { IncomingMessage } from "node:http";
import { getFindings, parseAdvisedHcl, waitForFinding } from "../support/findings.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { readPolicy, service, systemJob } from "../support/nomad.ts";
import { auditPage, openFinding, headline, panel, saveScreenshots, signIn, tableRows } from "../support/pages.ts";
import { Child } from "../support/process.ts";
import { type Faults, startProxy } from "../support/proxy.ts";
import { postAsOperator } from "../support/runs.ts";

const PATH = "operator/scheduler/configuration";
const isWrite = ({ method, url = "" }: IncomingMessage) => method === "PUT" && url.includes(PATH);

test("an operator changes one setting after seeing a diff, and it only succeeds if the value reads back", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/409/);
  const nomad = await lab.startClusterWithGap({ ACL: "true", PREEMPT: "false" });
  await nomad.configureScheduler({
    MemoryOversubscriptionEnabled: true,
    PreemptionConfig: { BatchSchedulerEnabled: true },
  });
  const stored = async () => (await nomad.api<{ SchedulerConfig: { ModifyIndex: number } }>(PATH)).SchedulerConfig;
  const change = panel(page, "Proposed change");
  const choose = (setting: string, value: string) =>
    page.getByRole("group", { name: setting }).getByRole("link", { name: value }).click();
  const write = page.getByRole("button", { name: "Apply this change" });

  await test.step("the operate policy cannot change settings, so the page shows a command, which works", async () => {
    const { url } = await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.createToken(readPolicy("operate")) });
    await page.goto(`${url}/scheduler`);
    await expect(headline(page)).toHaveText("The scheduler uses binpack");
    await expect(panel(page, "Servers")).toContainText(
      /1\.11\.3.*default_scheduler_config .* only when the cluster first starts/,
    );
    await auditPage(page, "scheduler");
    await signIn(page);
    await choose("Preemption by service jobs", "on");
    await expect(change).toContainText("NOMAD_TOKEN is missing operator write.");
    await expect(write).toHaveCount(0);
    await saveScreenshots(page, "scheduler-command");
    const command = await change.locator("code").innerText();
    expect(await lab.stopOnCleanup(new Child("bash", ["-c", command], nomad.env)).exited).toMatchObject({ code: 0 });
    await expect(change).toHaveCount(0);
    await page.getByRole("button", { name: "Sign out" }).click();
  });

  const faults: Faults = {};
  const sent: [string | undefined, unknown][] = [];
  const NOMAD_ADDR = await startProxy(lab, nomad, {
    rewrite: (body) => body.replace('"SchedulerConfig":{', '$&"FromANewerNomad":{"Limit":7},'),
    respond: (request, body) => {
      if (isWrite(request)) sent.push([request.url, JSON.parse(body)]);
      return undefined;
    },
    beforeRequest: (request) => !isWrite(request) || (faults.beforeRequest?.(request) ?? true),
    beforeResponse: (request) => !isWrite(request) || (faults.beforeResponse?.(request) ?? true),
  });
  const { url, child } = await lab.serve({
    NOMAD_ADDR,
    NOMAD_TOKEN: await nomad.createToken(readPolicy("view"), readPolicy("scheduler")),
  });
  await page.goto(`${url}/scheduler?algorithm=spread`);
  await signIn(page);

  await test.step("a write after somebody else's change is a conflict", async () => {
    await expect(change).toContainText(
      /SchedulerAlgorithm: binpack.*SchedulerAlgorithm: spread.*only future placements/,
    );
    await auditPage(page, "scheduler-diff");
    faults.beforeRequest = async () => {
      await nomad.configureScheduler({ MemoryOversubscriptionEnabled: false });
      return true;
    };
    await write.click();
    await expect(change.getByRole("alert")).toContainText(
      "Conflict: the settings have changed since this diff was made",
    );
    await expect(panel(page, "Settings")).toContainText("A new task's memory_max is ignored.");
    await saveScreenshots(page, "scheduler-conflict");
    expect(await stored()).toMatchObject({ SchedulerAlgorithm: "binpack" });
    expect(sent.length).toBe(1);
    faults.beforeRequest = undefined;
  });

  await test.step("the complete configuration is written with its index, and only one field is changed", async () => {
    const before = await stored();
    await write.click();
    await expect(panel(page, "Changed")).toContainText("The algorithm is now spread.");
    await expect(headline(page)).toHaveText("The scheduler uses spread");
    const after = { ...before, SchedulerAlgorithm: "spread" };
    expect(sent[1]).toEqual([`/v1/${PATH}?cas=${before.ModifyIndex}`, { ...after, FromANewerNomad: { Limit: 7 } }]);
    expect(await stored()).toEqual({ ...after, ModifyIndex: expect.any(Number) as unknown });
    expect(child.stderr).toMatch(/write="configure" object="algorithm: binpack to spread" outcome="done"/);
    await saveScreenshots(page, "scheduler-changed");
    await panel(page, "Changed").getByRole("link", { name: "Preview a plan to balance the load" }).click();
    await expect(page.getByRole("checkbox", { name: /^Balance/ })).toBeChecked();
  });

  await test.step("preemption and the advised priority close a gap, even if the write's reply is lost", async () => {
    const preemptionFinding = await waitForFinding(url, { kind: "preemption", nodes: ["full"] });
    await page.getByRole("link", { name: "Overview" }).click();
    await (await openFinding(page, "preemption")).getByRole("link", { name: "Review the setting" }).click();
    faults.beforeResponse = () => false;
    await write.click();
    await expect(panel(page, "Changed")).toContainText("Preemption by system jobs is now on.");

    const { Priority } = await parseAdvisedHcl(nomad, preemptionFinding.prevention[0].hcl);
    await nomad.deploy(systemJob("autoscaler", 256, { job: { Priority } }), 4);
    const kinds = async () => (await getFindings(url)).map(({ kind }) => kind);
    await expect
      .poll(async () => (await kinds()).filter((kind) => ["coverage_gap", "preemption"].includes(kind)))
      .toEqual([]);
  });

  await test.step("with both in place, a node that a service filled first has no gap", async () => {
    const { Priority } = await parseAdvisedHcl(nomad, 'job "autoscaler" {\n  priority = 60\n}');
    await lab.addNodes(nomad, { name: "late", datacenter: "dc2" });
    await nomad.deploy(systemJob("autoscaler", 256, { job: { Priority, Datacenters: ["dc1"] } }), 4);
    await nomad.deploy(service("ballast", 4, 1000, { job: { Datacenters: ["dc2"] } }), 4);
    await nomad.deploy(systemJob("autoscaler", 256, { job: { Priority } }), 5);
  });

  await test.step("findings --fail-on fails if the token cannot read everything that it checks", async () => {
    const rules = 'namespace "*" { policy = "read" }\nnode { policy = "read" }';
    const check = (envOverrides: object) =>
      lab.run(["findings", "--fail-on", "critical"], { ...nomad.env, ...envOverrides });
    for (const { ID } of await nomad.api<{ ID: string }[]>("jobs")) await nomad.api(`job/${ID}`, undefined, "DELETE");
    await expect.poll(() => check({})).toMatchObject({ code: 0 });
    const { code, stderr } = await check({ NOMAD_TOKEN: await nomad.createToken(rules) });
    expect(code, stderr).toBe(2);
    expect(stderr).toContain("is missing operator read");
  });
});

test("responses from old servers, from a driver that miscounts, and from Enterprise are each explained", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  await lab.addNodes(nomad, ...["a", "b", "c"].map((name) => ({ name, cpu: 6000, cores: 2 })));
  const rules = {
    job: { Constraints: [{ Operand: "distinct_hosts" }] },
    task: { Resources: { CPU: 3000, MemoryMB: 1000 } },
  };
  await nomad.deploy(service("web", 3, 0, rules), 3);
  const [{ ID, NodeName }] = await nomad.allocs("web");
  const serveAsVersion = async (version: string, respond: Faults["respond"], rewrite = (body: string) => body) => {
    const versioned = (body: string) => rewrite(body).replace(/"build":"[^"]*"/g, `"build":"${version}"`);
    const env = { NOMAD_ADDR: await startProxy(lab, nomad, { respond, rewrite: versioned }) };
    return { env, ...(await lab.serve(env)) };
  };

  await test.step("0.11.1 answers Updated: true, and drops the algorithm", async () => {
    const config = { PreemptionConfig: { SystemSchedulerEnabled: true }, CreateIndex: 5, ModifyIndex: 5 };
    const { url } = await serveAsVersion("0.11.1", (request, body) => {
      const path = request.url ?? "";
      if (path.startsWith("/v1/namespaces")) return [501, "Nomad Enterprise only endpoint"];
      if (/^\/v1\/(event|var|node\/pools|volumes\/claims)/.test(path)) return [404, ""];
      if (!path.includes(PATH)) return undefined;
      if (!isWrite(request)) return [200, { SchedulerConfig: config, Index: config.ModifyIndex }];
      config.PreemptionConfig = {
        SystemSchedulerEnabled: (JSON.parse(body) as typeof config).PreemptionConfig.SystemSchedulerEnabled,
      };
      return [200, { Updated: true, Index: ++config.ModifyIndex }];
    });
    const reason = "these servers run 0.11.1; this setting needs 0.11.2";
    expect(await getFindings(url)).toMatchObject([
      { kind: "scheduler_config", message: `The algorithm cannot be set: ${reason}.` },
    ]);
    await page.goto(`${url}/scheduler?algorithm=spread`);
    await expect(panel(page, "Proposed change")).toContainText(reason);
    await saveScreenshots(page, "scheduler-too-old");

    const { proposal } = await getJson<{ proposal: { change: object } }>(`${url}/api/v1/scheduler?algorithm=spread`);
    const refused = await postAsOperator(url, "scheduler", proposal.change);
    expect(refused.status).toBe(422);
    expect(await refused.json()).toEqual({ error: expect.stringContaining(reason) as unknown });
    expect(config).toMatchObject({ ModifyIndex: 6, PreemptionConfig: { SystemSchedulerEnabled: true } });
  });

  await test.step("a bare +Inf.0 makes no node look empty, and 22,523 MHz of 6,000 is suspect", async () => {
    const Measured = ["Percent"];
    const scores = '"Metrics":{"ScoreMetaData":[{"NormScore":+Inf.0,"Scores":{"allocation-spread":+Inf.0}}]},$&';
    const { url, env } = await serveAsVersion(
      "1.11.3",
      ({ url = "" }) => {
        const CpuStats = url.includes(ID)
          ? { Percent: 750.79, TotalTicks: 22523.73, Measured }
          : { TotalTicks: 3100, Measured };
        if (url.startsWith("/v1/client/allocation"))
          return [200, { ResourceUsage: { CpuStats }, Tasks: { main: { ResourceUsage: { CpuStats } } }, Timestamp: 1 }];
        return url.startsWith("/v1/client/stats")
          ? [200, { CPUTicksConsumed: 3121, CPU: [{}, {}], Timestamp: 1 }]
          : undefined;
      },
      (body) => body.replaceAll('"TaskGroup":', scores),
    );
    const message =
      /^web\.main\[\d] on \w reports .*: 22,52\d MHz is more than the host's 6,000 MHz; the host reports 3,121 in use\.$/;
    const expected = [{ kind: "suspect_usage", nodes: [NodeName], message: expect.stringMatching(message) as unknown }];
    expect(await getFindings(url)).toMatchObject(expected);
    expect(JSON.parse((await lab.run(["findings", "--json"], env)).stdout)).toMatchObject({
      complete: true,
      findings: expected,
    });
  });

  await test.step("a pool's own algorithm is the one in effect", async () => {
    const pools = [{ Name: "all" }, { Name: "default", SchedulerConfiguration: { SchedulerAlgorithm: "binpack" } }];
    const { url } = await serveAsVersion("1.11.3+ent", (request) =>
      request.url?.startsWith("/v1/node/pools") ? [200, pools] : undefined,
    );
    await lab.addNodes(nomad, "empty");
    await page.goto(`${url}/scheduler`);
    await expect(headline(page)).toHaveText("The scheduler uses spread, but not in the pool default");
    await expect
      .poll(async () => (await tableRows(panel(page, "Node pools")))[0]?.slice(1))
      .toEqual(["4", "binpack pool override", "off"]);
    expect(await getFindings(url)).toMatchObject([{ kind: "scheduler_config", pool: "default" }]);
  });
});
