// Tests on a real Nomad that each kind of problem gets the right finding and cause, and that its advice works.

import { join } from "node:path";
import { RESTART_SETTINGS, TestPool } from "../scenarios/imbalance.ts";
import type { Findings, Timeline } from "../support/api-types.ts";
import { applyRemedy, getFindings, parseAdvisedHcl, waitForFinding } from "../support/findings.ts";
import { PLIMSOLL, expect, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { RELEASES, SECOND, nomadBinary, onNode, service, systemJob } from "../support/nomad.ts";
import { auditPage, openFinding, headline, panel, saveScreenshots } from "../support/pages.ts";
import { Child, ROOT, freePorts } from "../support/process.ts";

const SMALL_MEMORY = 200;
const matching = (pattern: RegExp): unknown => expect.stringMatching(pattern);

test("scripts/reproduce makes a rolling drain, and the finding names it as the cause", async ({ lab }) => {
  const env = { PLIMSOLL, PORT: `${await freePorts(3)}` };
  const { code, stdout, stderr } = await lab.stopOnCleanup(new Child(join(ROOT, "scripts/reproduce"), [], env)).exited;
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/drained in turn: +(\d+ ){5}0\n/);
  expect(stdout).toMatch(
    /\[imbalance\].*\n +node-06 was drained at .* and came back at .*\. Nomad moved \d+ allocations away/,
  );
});

test("a drain that ends without an event is still the cause, and an unplaced canary is a blocked update", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  const pool = new TestPool(lab, nomad, "quiet");
  await pool.addNodes(3);
  await pool.deployEvenly();
  const { url } = await lab.serve(nomad.env);
  for (const flag of ["-enable", "-disable"]) {
    await pool.runCli("node", "drain", flag, "-yes", await nomad.nodeId("quiet-3"));
    await pool.waitUntilHealthy();
  }
  await waitForFinding(url, {
    cause: "drain",
    message: matching(/^quiet-3 was drained at .*\. Nomad moved 3 allocations away/),
  });

  const group = { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] };
  await nomad.deploy(pool.job("each", 3, group), 3);
  await nomad.register(pool.job("each", 3, { ...group, Update: { Canary: 1 }, Meta: { release: "2" } }));
  await waitForFinding(url, { kind: "blocked", severity: "warning", title: "The canary of quiet-each is blocked" });
  await page.goto(`${url}/coverage`);
  await expect(panel(page, "Blocked jobs").getByRole("listitem")).toHaveText(/quiet-each\s*update blocked/);
});

test("under spread, reboots, new nodes, restarts and stacking are each identified, fixed and prevented", async ({
  lab,
  page,
}) => {
  test.setTimeout(480_000);
  const nomad = await lab.startNomad(0, RESTART_SETTINGS);
  const [reboot, grown, stack] = ["reboot", "grown", "stack"].map((name) => new TestPool(lab, nomad, name));
  const restart = new TestPool(lab, nomad, "restart", SMALL_MEMORY);
  await Promise.all([reboot.addNodes(3), grown.addNodes(3), restart.addNodes(4), stack.addNodes(1)]);
  await Promise.all([reboot, grown, restart].map((pool) => pool.deployEvenly()));
  const { url } = await lab.serve(nomad.env);

  await test.step("an evenly placed cluster is reported as healthy in one line", async () => {
    await page.goto(url);
    await expect(headline(page)).toHaveText("The placement is healthy");
    expect(await lab.run(["findings", "--fail-on", "info"], nomad.env)).toEqual({
      code: 0,
      stdout: "The placement is healthy. 11 nodes are ready and eligible. There are no system jobs.\n",
      stderr: "",
    });
    await auditPage(page, "findings-none");
  });

  // Nomad needs half a minute to notice that a node is down, so the other scenarios run in the meantime.
  const rebooted = reboot.rebootEachNode();
  const imbalance = (pool: TestPool, cause: string, message: RegExp) =>
    waitForFinding(url, { kind: "imbalance", severity: "warning", pool: pool.name, cause, message: matching(message) });
  const others = async () => {
    await grown.addNodes(1);
    await restart.restartEveryJob();
    await restart.restartOnLastNode();
    expect((await restart.allocsPerNode()).at(-1)).toBe(0);
    await Promise.all([nomad.deploy(stack.job("few", 3), 3), nomad.deploy(stack.job("many", 6), 6)]);
    await stack.addNodes(2);
    const restartFinding = await imbalance(restart, "restart", /were restarted manually on restart-\d/);
    const stacked = await waitForFinding(url, { kind: "stacking", nodes: expect.arrayContaining(["stack-1"]) });
    const rules = stacked.prevention.filter(({ text }) => text.startsWith("In stack-"));

    await test.step("with the advised spread, the same restarts leave the load even", async () => {
      const withSpread = new TestPool(lab, nomad, "kept", SMALL_MEMORY);
      await withSpread.addNodes(4);
      await withSpread.deployEvenly({
        Spreads: (await parseAdvisedHcl(nomad, restartFinding.prevention[0].hcl)).TaskGroups[0].Spreads,
      });
      await withSpread.restartEveryJob();
      await withSpread.restartOnLastNode(6);
      expect(await withSpread.allocsPerNode()).toEqual([3, 3, 3, 3]);
    });

    await test.step("with the advised constraints, allocations wait for nodes instead of stacking", async () => {
      const constrained = new TestPool(lab, nomad, "apart");
      await constrained.addNodes(1);
      for (const [name, count] of Object.entries({ few: 3, many: 6 })) {
        const rule = rules.find(({ text }) => text.startsWith(`In stack-${name}`));
        const { Constraints } = (await parseAdvisedHcl(nomad, rule?.hcl)).TaskGroups[0];
        await nomad.register(constrained.job(name, count, { Constraints }));
      }
      await expect.poll(() => constrained.allocsPerNode()).toEqual([1 + 3]);
      await constrained.addNodes(2);
      await constrained.waitUntilHealthy();
      expect(await nomad.healthyNodes("apart-few")).toEqual(constrained.nodes);
      await expect
        .poll(async () =>
          (await waitForFinding(url, { kind: "stacking" })).nodes.filter((node) => constrained.nodes.includes(node)),
        )
        .toEqual([]);
      for (const job of ["apart-few", "apart-many"]) await nomad.api(`job/${job}`, undefined, "DELETE");
    });
  };
  await Promise.all([rebooted, others()]);

  await test.step("the page and the CLI report each cause", async () => {
    await imbalance(
      reboot,
      "reboot",
      /^reboot-3 went down at .*, probably for a reboot, and came back at .*\. Nomad replaced \d/,
    );
    await imbalance(grown, "new_node", /^grown-4 is new: it joined at /);
    await expect(await openFinding(page, "stacking")).toContainText(/stack-1 runs all 6 allocations of stack-many/);
    await expect(await openFinding(page, "imbalance")).toContainText(
      /grown-4 is new: it joined at .*\d\d:\d\d:\d\d\sUTC,/,
    );
    await auditPage(page, "findings-imbalanced");
    const { code, stdout } = await lab.run(["findings", "--json", "--fail-on", "warning"], nomad.env);
    expect(code).toBe(1);
    expect((JSON.parse(stdout) as Findings).findings).toEqual(await getFindings(url));
  });

  await test.step("after garbage collection, a restart's cause is unknown, but a reboot's is known", async () => {
    const causes = async () => {
      await nomad.api("system/gc", {});
      const { findings } = JSON.parse((await lab.run(["findings", "--json"], nomad.env)).stdout) as Findings;
      return [restart, reboot].map(
        (pool) => findings.find((it) => it.kind === "imbalance" && it.pool === pool.name)?.cause,
      );
    };
    await expect.poll(causes).toEqual(["unknown", "reboot"]);
  });

  await test.step("the advised command, and each linked plan, clear their findings", async () => {
    const { command } = (await waitForFinding(url, { pool: grown.name })).prevention[0];
    const script = `cd "$WORK"; plimsoll() { "$PLIMSOLL" "$@"; }; ${command}`;
    const env = { ...nomad.env, PLIMSOLL, PLIMSOLL_YES: "true", WORK: lab.dir };
    expect(await lab.stopOnCleanup(new Child("bash", ["-c", script], env)).exited).toMatchObject({ code: 0 });
    for (const pool of [reboot, restart])
      await applyRemedy(url, await waitForFinding(url, { kind: "imbalance", pool: pool.name }));
    await applyRemedy(url, await waitForFinding(url, { kind: "stacking" }));
    await expect.poll(() => getFindings(url)).toEqual([]);
    await expect(headline(page)).toHaveText("The placement is healthy");
  });

  await test.step("the timeline shows the rise in imbalance, and what caused it", async () => {
    const { points, marks } = await getJson<Timeline>(`${url}/api/v1/timeline`);
    expect(points[0].level?.imbalance).toBe(0);
    expect(points.some(({ level }) => (level?.imbalance ?? 0) > 20)).toBe(true);
    const marksOfKind = (markKind: string) => marks.filter(({ kind }) => kind === markKind).map(({ text }) => text);
    expect(marksOfKind("down")).toEqual(reboot.nodes.map((name) => `${name} went down`));
    expect(marksOfKind("join")[0]).toEqual(matching(/^grown-4\b.* joined$/));
    expect(marksOfKind("run").length).toBe(4);
    const chart = panel(page, "Timeline").getByRole("img");
    await expect(panel(page, "Timeline")).toContainText("History starts at");
    await chart.press("Home");
    await expect(chart).toHaveAccessibleName(/^At .*: imbalance 0 percentage points/);
    await chart.press("Escape");
    await expect(page.getByRole("status")).toHaveText("live");
    await chart.blur();
    await saveScreenshots(page, "findings-fixed");
  });
});

test("a normal binpack cluster has no findings, until it runs out of capacity or a node is left ineligible", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a", "b", "c", "d");
  await nomad.deploy(systemJob("agent", 64), 4);
  await Promise.all([2, 3, 4].map((count) => nomad.deploy(service(`small-${count}`, count, 200), count)));
  const { url } = await lab.serve(nomad.env);
  await page.goto(url);
  await expect(headline(page)).toHaveText("The placement is healthy");
  for (const count of [2, 3, 4]) await nomad.api(`job/small-${count}`, undefined, "DELETE");

  await test.step("a job is blocked by fragmented memory, until the linked plan frees a node", async () => {
    for (const [name, nodes] of Object.entries({ left: "a,b", right: "c,d" })) {
      const pin = { LTarget: "${node.unique.name}", Operand: "set_contains_any", RTarget: nodes };
      await nomad.deploy(service(name, 2, 1500, { job: { Constraints: [pin, { Operand: "distinct_hosts" }] } }), 2);
      await nomad.deploy(service(name, 2, 1500), 2);
    }
    await nomad.register(service("big", 1, 3000));
    const blocked = await waitForFinding(url, { kind: "blocked", severity: "critical", cause: "fragmentation" });
    await expect(headline(page)).toHaveText("big is blocked");
    await expect(await openFinding(page, "blocked")).toContainText(
      "have 10,128 MB free in total, but none has more than 2,532 MB",
    );
    await applyRemedy(url, blocked);
    await expect.poll(() => getFindings(url)).toMatchObject([{ kind: "headroom" }]);
    await lab.addNodes(nomad, "spare");
    await expect.poll(() => getFindings(url)).toEqual([]);
  });

  await test.step("without its spare node, the pool has no headroom for losing a node", async () => {
    await nomad.drain("spare");
    const idle = await waitForFinding(url, { kind: "idle_node", nodes: ["spare"] });
    await waitForFinding(url, { kind: "headroom", pool: "default" });
    await expect(panel(page, "Timeline")).toContainText("spare started draining");
    await saveScreenshots(page, "findings-headroom");
    expect(await lab.stopOnCleanup(new Child("bash", ["-c", idle.remedy.commands[0]], nomad.env)).exited).toMatchObject(
      {
        code: 0,
      },
    );
    await expect.poll(() => getFindings(url)).toEqual([]);
  });

  await test.step("a broken constraint is reported as drift, and a pinned job as a cause of imbalance", async () => {
    const rule = { job: { Constraints: [{ LTarget: "${meta.disk}", Operand: "=", RTarget: "ssd" }] } };
    const ssd = (name: string) => ({ name, meta: { disk: "ssd" } });
    const [changing] = await Promise.all([lab.addNodes(nomad, ssd("e")), lab.addNodes(nomad, ssd("f"))]);
    await nomad.deploy(service("db", 2, 100, rule), 2);
    // The destination comes first, so that the mirror has it by the time that it has the drift.
    await lab.addNodes(nomad, ssd("g"));
    await changing.stop();
    await lab.addNodes(nomad, "e");
    await applyRemedy(
      url,
      await waitForFinding(url, {
        kind: "drift",
        nodes: ["e"],
        message: matching(/fails the constraint \${meta.disk} = ssd/),
      }),
    );
    await expect.poll(() => getFindings(url)).toEqual([]);

    for (const job of ["left", "right", "big"]) await nomad.api(`job/${job}?purge=true`, undefined, "DELETE");
    await nomad.configureScheduler({ SchedulerAlgorithm: "spread" });
    await nomad.deploy(service("free", 2, 10), 2);
    await nomad.deploy(service("pinned", 6, 500, onNode("a")), 6);
    await waitForFinding(url, {
      kind: "imbalance",
      cause: "constraints",
      jobs: [{ namespace: "default", job: "pinned" }],
    });
  });
});

test("a failed update stays critical after Nomad has garbage-collected its deployment", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  // With no progress deadline, the deployment fails at the first unhealthy allocation.
  const group = {
    Update: { MaxParallel: 1, MinHealthyTime: 0, ProgressDeadline: 0 },
    ReschedulePolicy: { Delay: 5 * SECOND, DelayFunction: "constant", Unlimited: true },
  };
  await nomad.deploy(service("shop", 3, SMALL_MEMORY, { group }), 3);
  const { url } = await lab.serve(nomad.env, "--resync", "5s");
  await nomad.register(service("shop", 3, SMALL_MEMORY, { group, job: { Meta: { "lab.tasks": "fail" } } }));
  await expect
    .poll(() => nomad.api("job/shop/evaluations"))
    .toContainEqual(expect.objectContaining({ WaitUntil: matching(/^2/), Status: "complete" }));
  await waitForFinding(url, { kind: "failing", message: matching(/deployment of version 1 has failed/) });

  await nomad.api("system/gc", {});
  const message = matching(/allocations\. shop\S+ failed, and Nomad will not reschedule it/);
  await waitForFinding(url, { kind: "failing", severity: "critical", message });
  expect(await nomad.healthyNodes("shop")).toHaveLength(2);
});

for (const release of RELEASES) {
  test(`a failed allocation that Nomad ${release} reschedules later is only a warning`, async ({ lab }) => {
    const nomad = await lab.startNomad(0, { NOMAD: nomadBinary(release) });
    await lab.addNodes(nomad, "a");
    const followsEvents = await lab.serve(nomad.env, "--resync", "1h");
    await waitUntilReady(followsEvents.url);
    const group = {
      Update: { MaxParallel: 0 },
      ReschedulePolicy: { Delay: 3600 * SECOND, DelayFunction: "constant", Unlimited: true },
    };
    await nomad.register(service("shop", 2, SMALL_MEMORY, { group, job: { Meta: { "lab.tasks": "fail-one" } } }));
    const finding = { kind: "failing", severity: "warning", message: matching(/Nomad is waiting to reschedule it/) };
    await waitForFinding(followsEvents.url, finding);
    await waitForFinding((await lab.serve(nomad.env)).url, finding);
  });
}
