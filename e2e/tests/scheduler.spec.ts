// Changing the scheduler's settings on a real Nomad, and the replies of servers too old to install.

import type { IncomingMessage } from "node:http";
import { advised, findings, found } from "../support/findings.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { policy, service, system } from "../support/nomad.ts";
import { audit, finding, headline, panel, rows, screenshots, signIn } from "../support/pages.ts";
import { Child } from "../support/process.ts";
import { type Faults, proxy } from "../support/proxy.ts";
import { post } from "../support/runs.ts";

const PATH = "operator/scheduler/configuration";
const isWrite = ({ method, url = "" }: IncomingMessage) => method === "PUT" && url.includes(PATH);

test("an operator changes one setting after a diff, and only a value that reads back is a success", async ({
  lab,
  page,
  log,
}) => {
  log.allow(/409/);
  const nomad = await lab.threeOfFour({ ACL: "true", PREEMPT: "false" });
  await nomad.configure({ MemoryOversubscriptionEnabled: true, PreemptionConfig: { BatchSchedulerEnabled: true } });
  const stored = async () => (await nomad.api<{ SchedulerConfig: { ModifyIndex: number } }>(PATH)).SchedulerConfig;
  const [change, choose] = [
    panel(page, "The change"),
    (setting: string, value: string) =>
      page.getByRole("group", { name: setting }).getByRole("link", { name: value }).click(),
  ];
  const write = page.getByRole("button", { name: "Make this change" });

  await test.step("the operating policy may not, so the page gives a command, which works", async () => {
    const { url } = await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(policy("operate")) });
    await page.goto(`${url}/scheduler`);
    await expect(headline(page)).toHaveText("The scheduler uses binpack");
    await expect(panel(page, "Servers")).toContainText(
      /1\.11\.3.*default_scheduler_config .* only at the cluster's first start/,
    );
    await audit(page, "scheduler");
    await signIn(page);
    await choose("Preemption by service jobs", "on");
    await expect(change).toContainText("NOMAD_TOKEN lacks operator write.");
    await expect(write).toHaveCount(0);
    await screenshots(page, "scheduler-command");
    const command = await change.locator("code").innerText();
    expect(await lab.own(new Child("bash", ["-c", command], nomad.env)).ended).toMatchObject({ code: 0 });
    await expect(change).toHaveCount(0);
    await page.getByRole("button", { name: "Sign out" }).click();
  });

  const [faults, sent] = [{} as Faults, [] as [string | undefined, unknown][]];
  const NOMAD_ADDR = await proxy(lab, nomad, {
    rewrite: (body) => body.replace('"SchedulerConfig":{', '$&"FromANewerNomad":{"Limit":7},'),
    answer: (request, body) => void (isWrite(request) && sent.push([request.url, JSON.parse(body)])),
    gate: (request) => !isWrite(request) || (faults.gate?.(request) ?? true),
    exit: (request) => !isWrite(request) || (faults.exit?.(request) ?? true),
  });
  const { url, child } = await lab.serve({
    NOMAD_ADDR,
    NOMAD_TOKEN: await nomad.tokenWith(policy("view"), policy("scheduler")),
  });
  await page.goto(`${url}/scheduler?algorithm=spread`);
  await signIn(page);

  await test.step("a write that somebody else gets ahead of is a conflict", async () => {
    await expect(change).toContainText(
      /SchedulerAlgorithm: binpack.*SchedulerAlgorithm: spread.*only future placements/,
    );
    await audit(page, "scheduler-diff");
    faults.gate = async () => (await nomad.configure({ MemoryOversubscriptionEnabled: false }), true);
    await write.click();
    await expect(change.getByRole("alert")).toContainText(
      "Conflict: the settings have changed since this diff was made",
    );
    await expect(panel(page, "Settings")).toContainText("A new task's memory_max is ignored.");
    await screenshots(page, "scheduler-conflict");
    expect([await stored(), sent.length]).toMatchObject([{ SchedulerAlgorithm: "binpack" }, 1]);
    faults.gate = undefined;
  });

  await test.step("the whole object goes back under its index, with one field changed", async () => {
    const before = await stored();
    await write.click();
    await expect(panel(page, "Changed")).toContainText("The algorithm is now spread.");
    await expect(headline(page)).toHaveText("The scheduler uses spread");
    const after = { ...before, SchedulerAlgorithm: "spread" };
    expect(sent[1]).toEqual([`/v1/${PATH}?cas=${before.ModifyIndex}`, { ...after, FromANewerNomad: { Limit: 7 } }]);
    expect(await stored()).toEqual({ ...after, ModifyIndex: expect.any(Number) as unknown });
    expect(child.stderr).toMatch(/write="configure" object="algorithm: binpack to spread" outcome="done"/);
    await screenshots(page, "scheduler-changed");
    await panel(page, "Changed").getByRole("link", { name: "Preview an even load" }).click();
    await expect(page.getByRole("checkbox", { name: /^Balance/ })).toBeChecked();
  });

  await test.step("preemption and the advised priority close a gap, although the write's answer is lost", async () => {
    const claim = await found(url, { kind: "preemption", nodes: ["full"] });
    await page.getByRole("link", { name: "Overview" }).click();
    await finding(page, "preemption").getByRole("link", { name: "Review the setting" }).click();
    faults.exit = () => false;
    await write.click();
    await expect(panel(page, "Changed")).toContainText("Preemption by system jobs is now on.");

    const { Priority } = await advised(nomad, claim.prevention[0].hcl);
    await nomad.deploy(system("autoscaler", 256, { job: { Priority } }), 4);
    const kinds = async () => (await findings(url)).map(({ kind }) => kind);
    await expect
      .poll(async () => (await kinds()).filter((kind) => ["coverage_gap", "preemption"].includes(kind)))
      .toEqual([]);
  });

  await test.step("with them, a node that a service has filled first opens no gap", async () => {
    const { Priority } = await advised(nomad, 'job "autoscaler" {\n  priority = 60\n}');
    await lab.join(nomad, { name: "late", datacenter: "dc2" });
    await nomad.deploy(system("autoscaler", 256, { job: { Priority, Datacenters: ["dc1"] } }), 4);
    await nomad.deploy(service("ballast", 4, 1000, { job: { Datacenters: ["dc2"] } }), 4);
    await nomad.deploy(system("autoscaler", 256, { job: { Priority } }), 5);
  });

  await test.step("a check that could not look for everything does not pass", async () => {
    const rules = 'namespace "*" { policy = "read" }\nnode { policy = "read" }';
    const check = (as: object) => lab.run(["findings", "--fail-on", "critical"], { ...nomad.env, ...as });
    for (const { ID } of await nomad.api<{ ID: string }[]>("jobs")) await nomad.api(`job/${ID}`, undefined, "DELETE");
    await expect.poll(() => check({})).toMatchObject({ code: 0 });
    const { code, stderr } = await check({ NOMAD_TOKEN: await nomad.tokenWith(rules) });
    expect([code, stderr]).toEqual([2, expect.stringContaining("lacks operator read")]);
  });
});

test("the replies of old servers, of a miscounting driver and of Enterprise are each told for what they are", async ({
  lab,
  page,
}) => {
  const nomad = await lab.nomad(0, { ALGORITHM: "spread" });
  await lab.join(nomad, ...["a", "b", "c"].map((name) => ({ name, cpu: 6000, cores: 2 })));
  const rules = {
    job: { Constraints: [{ Operand: "distinct_hosts" }] },
    task: { Resources: { CPU: 3000, MemoryMB: 1000 } },
  };
  await nomad.deploy(service("web", 3, 0, rules), 3);
  const [{ ID, NodeName }] = await nomad.allocs("web");
  const standIn = async (version: string, answer: Faults["answer"], rewrite = (body: string) => body) => {
    const versioned = (body: string) => rewrite(body).replace(/"build":"[^"]*"/g, `"build":"${version}"`);
    const env = { NOMAD_ADDR: await proxy(lab, nomad, { answer, rewrite: versioned }) };
    return { env, ...(await lab.serve(env)) };
  };

  await test.step("0.11.1 answers Updated: true, and drops the algorithm", async () => {
    const config = { PreemptionConfig: { SystemSchedulerEnabled: true }, CreateIndex: 5, ModifyIndex: 5 };
    const { url } = await standIn("0.11.1", (request, body) => {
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
    const why = "these servers run 0.11.1; this setting needs 0.11.2";
    expect(await findings(url)).toMatchObject([
      { kind: "scheduler_config", message: `The algorithm cannot be set: ${why}.` },
    ]);
    await page.goto(`${url}/scheduler?algorithm=spread`);
    await expect(panel(page, "The change")).toContainText(why);
    await screenshots(page, "scheduler-too-old");

    const { proposal } = await getJson<{ proposal: { change: object } }>(`${url}/api/v1/scheduler?algorithm=spread`);
    const refused = await post(url, "scheduler", proposal.change);
    expect([refused.status, await refused.json()]).toEqual([422, { error: expect.stringContaining(why) as unknown }]);
    expect(config).toMatchObject({ ModifyIndex: 6, PreemptionConfig: { SystemSchedulerEnabled: true } });
  });

  await test.step("a bare +Inf.0 makes no node look empty, and 22,523 MHz of 6,000 is suspect", async () => {
    const Measured = ["Percent"];
    const scores = '"Metrics":{"ScoreMetaData":[{"NormScore":+Inf.0,"Scores":{"allocation-spread":+Inf.0}}]},$&';
    const { url, env } = await standIn(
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
      /^web\.main\[\d] on \w reports .*: 22,52\d MHz cannot be used on a host of 6,000 MHz, whose own figure is 3,121\.$/;
    const expected = [{ kind: "suspect_usage", nodes: [NodeName], message: expect.stringMatching(message) as unknown }];
    expect(await findings(url)).toMatchObject(expected);
    expect(JSON.parse((await lab.run(["findings", "--json"], env)).stdout)).toMatchObject({
      complete: true,
      findings: expected,
    });
  });

  await test.step("a pool's own algorithm is the one in effect", async () => {
    const pools = [{ Name: "all" }, { Name: "default", SchedulerConfiguration: { SchedulerAlgorithm: "binpack" } }];
    const { url } = await standIn("1.11.3+ent", (request) =>
      request.url?.startsWith("/v1/node/pools") ? [200, pools] : undefined,
    );
    await lab.join(nomad, "empty");
    await page.goto(`${url}/scheduler`);
    await expect(headline(page)).toHaveText("The scheduler uses spread, but not in the pool default");
    await expect
      .poll(async () => (await rows(panel(page, "Node pools")))[0]?.slice(1))
      .toEqual(["4", "binpack its own", "off"]);
    expect(await findings(url)).toMatchObject([{ kind: "scheduler_config", pool: "default" }]);
  });
});
