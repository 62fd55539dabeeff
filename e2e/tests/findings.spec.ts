// Each way of drifting gets its finding and its cause on a real Nomad, and the advice works as it is given.

import { join } from "node:path";
import { Pool, RESTARTABLE } from "../proofs/drifts.ts";
import type { Findings, Timeline } from "../support/contract.ts";
import { advised, findings, found, remedy } from "../support/findings.ts";
import { PLIMSOLL, expect, getJson, test } from "../support/fixtures.ts";
import { on, service, system } from "../support/nomad.ts";
import { audit, finding, headline, panel, screenshots } from "../support/pages.ts";
import { Child, ROOT, freePorts } from "../support/process.ts";

const SMALL = 200;
const like = (pattern: RegExp): unknown => expect.stringMatching(pattern);

test("the manual's one command reproduces a rolling drain, and names it as the cause", async ({ lab }) => {
  const env = { PLIMSOLL, PORT: `${await freePorts(3)}` };
  const { code, stdout, stderr } = await lab.own(new Child(join(ROOT, "scripts/reproduce"), [], env)).ended;
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/drained in turn: +(\d+ ){5}0\n/);
  expect(stdout).toMatch(
    /\[imbalance\].*\n +node-06 was drained at .* and came back at .*; \d+ allocations moved away/,
  );
});

test("a drain that ends without an event is still the cause, and a canary with no node is a blocked update", async ({
  lab,
  page,
}) => {
  const nomad = await lab.nomad(0, { ALGORITHM: "spread" });
  const pool = new Pool(lab, nomad, "quiet");
  await pool.grow(3);
  await pool.fill();
  const { url } = await lab.serve(nomad.env);
  for (const flag of ["-enable", "-disable"]) {
    await pool.command("node", "drain", flag, "-yes", await nomad.nodeId("quiet-3"));
    await pool.settle();
  }
  await found(url, { cause: "drain", message: like(/^quiet-3 was drained at .*; 3 allocations moved away/) });

  const group = { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] };
  await nomad.deploy(pool.job("each", 3, group), 3);
  await nomad.register(pool.job("each", 3, { ...group, Update: { Canary: 1 }, Meta: { release: "2" } }));
  await found(url, { kind: "blocked", severity: "warning", title: "The canary of quiet-each is blocked" });
  await page.goto(`${url}/coverage`);
  await expect(panel(page, "Blocked jobs").getByRole("listitem")).toHaveText(/quiet-each\s*update blocked/);
});

test("under spread, reboots, new nodes, restarts and stacks are told apart, cured and prevented", async ({
  lab,
  page,
}) => {
  test.setTimeout(480_000);
  const nomad = await lab.nomad(0, RESTARTABLE);
  const [reboot, grown, stack] = ["reboot", "grown", "stack"].map((name) => new Pool(lab, nomad, name));
  const restart = new Pool(lab, nomad, "restart", SMALL);
  await Promise.all([reboot.grow(3), grown.grow(3), restart.grow(4), stack.grow(1)]);
  await Promise.all([reboot, grown, restart].map((pool) => pool.fill()));
  const { url } = await lab.serve(nomad.env);

  await test.step("evenly placed, it says so in one line", async () => {
    await page.goto(url);
    await expect(headline(page)).toHaveText("The placement is healthy");
    expect(await lab.run(["findings", "--fail-on", "info"], nomad.env)).toEqual({
      code: 0,
      stdout: "The placement is healthy. 11 nodes take work. There are no system jobs.\n",
      stderr: "",
    });
    await audit(page, "findings-none");
  });

  // Each node takes half a minute to be missed, so the others are played meanwhile.
  const rebooted = reboot.rebootInTurn();
  const imbalance = (pool: Pool, cause: string, message: RegExp) =>
    found(url, { kind: "imbalance", severity: "warning", pool: pool.name, cause, message: like(message) });
  const others = async () => {
    await grown.grow(1);
    await restart.restartEveryJob();
    await restart.restartOnLastNode();
    expect((await restart.counts()).at(-1)).toBe(0);
    await Promise.all([nomad.deploy(stack.job("few", 3), 3), nomad.deploy(stack.job("many", 6), 6)]);
    await stack.grow(2);
    const byHand = await imbalance(restart, "restart", /were restarted by hand on restart-\d/);
    const stacked = await found(url, { kind: "stacking", nodes: expect.arrayContaining(["stack-1"]) });
    const rules = stacked.prevention.filter(({ text }) => text.startsWith("In stack-"));

    await test.step("with the advised spread, the same restarts leave the load even", async () => {
      const kept = new Pool(lab, nomad, "kept", SMALL);
      await kept.grow(4);
      await kept.fill({ Spreads: (await advised(nomad, byHand.prevention[0].hcl)).TaskGroups[0].Spreads });
      await kept.restartEveryJob();
      await kept.restartOnLastNode(6);
      expect(await kept.counts()).toEqual([3, 3, 3, 3]);
    });

    await test.step("with the advised constraints, copies wait for nodes rather than stack", async () => {
      const apart = new Pool(lab, nomad, "apart");
      await apart.grow(1);
      for (const [name, count] of Object.entries({ few: 3, many: 6 })) {
        const rule = rules.find(({ text }) => text.startsWith(`In stack-${name}`));
        const { Constraints } = (await advised(nomad, rule?.hcl)).TaskGroups[0];
        await nomad.register(apart.job(name, count, { Constraints }));
      }
      await expect.poll(() => apart.counts()).toEqual([1 + 3]);
      await apart.grow(2);
      await apart.settle();
      expect(await nomad.healthy("apart-few")).toEqual(apart.nodes);
      await expect
        .poll(async () => (await found(url, { kind: "stacking" })).nodes.filter((node) => apart.nodes.includes(node)))
        .toEqual([]);
      for (const job of ["apart-few", "apart-many"]) await nomad.api(`job/${job}`, undefined, "DELETE");
    });
  };
  await Promise.all([rebooted, others()]);

  await test.step("the page and the command line tell each cause", async () => {
    await imbalance(
      reboot,
      "reboot",
      /^reboot-3 went down at .*, as in a reboot, and came back at .*; Nomad replaced \d/,
    );
    await imbalance(grown, "new_node", /^grown-4 is new: it joined at /);
    await expect(finding(page, "stacking")).toContainText(/stack-1 holds all 6 copies of stack-many/);
    await expect(finding(page, "imbalance").first()).toContainText(/grown-4 is new: it joined at .*\d\d:\d\d:\d\d,/);
    await audit(page, "findings-drifted");
    const { code, stdout } = await lab.run(["findings", "--json", "--fail-on", "warning"], nomad.env);
    expect([code, (JSON.parse(stdout) as Findings).findings]).toEqual([1, await findings(url)]);
  });

  await test.step("once Nomad has collected the restarts, their cause is unknown, and the reboot's stands", async () => {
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
    const { command } = (await found(url, { pool: grown.name })).prevention[0];
    const script = `cd "$WORK"; plimsoll() { "$PLIMSOLL" "$@"; }; ${command}`;
    const env = { ...nomad.env, PLIMSOLL, PLIMSOLL_YES: "true", WORK: lab.dir };
    expect(await lab.own(new Child("bash", ["-c", script], env)).ended).toMatchObject({ code: 0 });
    for (const pool of [reboot, restart]) await remedy(url, await found(url, { kind: "imbalance", pool: pool.name }));
    await remedy(url, await found(url, { kind: "stacking" }));
    await expect.poll(() => findings(url)).toEqual([]);
    await expect(headline(page)).toHaveText("The placement is healthy");
  });

  await test.step("the timeline has the step, and what caused it", async () => {
    const { points, marks } = await getJson<Timeline>(`${url}/api/v1/timeline`);
    expect([points[0].level?.imbalance, points.some(({ level }) => (level?.imbalance ?? 0) > 20)]).toEqual([0, true]);
    const marked = (wanted: string) => marks.filter(({ kind }) => kind === wanted).map(({ text }) => text);
    expect(marked("down")).toEqual(reboot.nodes.map((name) => `${name} went down`));
    expect([marked("join")[0], marked("run").length]).toEqual([like(/^grown-4\b.* joined$/), 4]);
    const chart = panel(page, "Timeline").getByRole("img");
    await expect(panel(page, "Timeline")).toContainText("The record began at");
    for (let step = 0; step < points.length + 3; step++) await chart.press("ArrowLeft");
    await expect(chart).toHaveAccessibleName(/^At .*: imbalance 0 points/);
    await chart.blur();
    await screenshots(page, "findings-cured");
  });
});

test("an ordinary binpack cluster raises nothing, until it lacks room or a node is left closed", async ({
  lab,
  page,
}) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a", "b", "c", "d");
  await nomad.deploy(system("agent", 64), 4);
  await Promise.all([2, 3, 4].map((count) => nomad.deploy(service(`small-${count}`, count, 200), count)));
  const { url } = await lab.serve(nomad.env);
  await page.goto(url);
  await expect(headline(page)).toHaveText("The placement is healthy");
  for (const count of [2, 3, 4]) await nomad.api(`job/small-${count}`, undefined, "DELETE");

  await test.step("there is room in total and on no node, until the linked plan frees one", async () => {
    for (const [name, nodes] of Object.entries({ left: "a,b", right: "c,d" })) {
      const pin = { LTarget: "${node.unique.name}", Operand: "set_contains_any", RTarget: nodes };
      await nomad.deploy(service(name, 2, 1500, { job: { Constraints: [pin, { Operand: "distinct_hosts" }] } }), 2);
      await nomad.deploy(service(name, 2, 1500), 2);
    }
    await nomad.register(service("big", 1, 3000));
    const blocked = await found(url, { kind: "blocked", severity: "critical", cause: "fragmentation" });
    await expect(headline(page)).toHaveText("big is blocked");
    await expect(finding(page, "blocked")).toContainText("have 10,128 free between them, but at most 2,532 each");
    await remedy(url, blocked);
    await expect.poll(() => findings(url)).toMatchObject([{ kind: "headroom" }]);
    await lab.join(nomad, "spare");
    await expect.poll(() => findings(url)).toEqual([]);
  });

  await test.step("without its spare node, the pool would not survive a loss", async () => {
    await nomad.drain("spare");
    const idle = await found(url, { kind: "idle_node", nodes: ["spare"] });
    await found(url, { kind: "headroom", pool: "default" });
    await expect(panel(page, "Timeline")).toContainText("spare was drained");
    await screenshots(page, "findings-headroom");
    expect(await lab.own(new Child("bash", ["-c", idle.remedy.commands[0]], nomad.env)).ended).toMatchObject({
      code: 0,
    });
    await expect.poll(() => findings(url)).toEqual([]);
  });

  await test.step("a copy whose node has changed under it has drifted, and a job's own pin is told as such", async () => {
    const rule = { job: { Constraints: [{ LTarget: "${meta.disk}", Operand: "=", RTarget: "ssd" }] } };
    const ssd = (name: string) => ({ name, meta: { disk: "ssd" } });
    const [changing] = await Promise.all([lab.join(nomad, ssd("e")), lab.join(nomad, ssd("f"))]);
    await nomad.deploy(service("db", 2, 100, rule), 2);
    await changing.stop();
    await lab.join(nomad, "e", ssd("g"));
    await remedy(
      url,
      await found(url, { kind: "drift", nodes: ["e"], message: like(/fails the constraint \${meta.disk} = ssd/) }),
    );
    await expect.poll(() => findings(url)).toEqual([]);

    for (const job of ["left", "right", "big"]) await nomad.api(`job/${job}?purge=true`, undefined, "DELETE");
    await nomad.configure({ SchedulerAlgorithm: "spread" });
    await nomad.deploy(service("free", 2, 10), 2);
    await nomad.deploy(service("pinned", 6, 500, on("a")), 6);
    await found(url, { kind: "imbalance", cause: "constraints", jobs: [{ namespace: "default", job: "pinned" }] });
  });
});
