// How large fences are, what they cost, and who may lift one.

import { refereed } from "../proofs/referee.ts";
import type { Run, Runs } from "../support/contract.ts";
import { median } from "../support/figures.ts";
import { expect, test } from "../support/fixtures.ts";
import { type Nomad, SECOND, service, system } from "../support/nomad.ts";
import { headline, notices, screenshots } from "../support/pages.ts";
import { proxy } from "../support/proxy.ts";
import { apply, plan, stacked } from "../support/runs.ts";

async function caused(nomad: Nomad): Promise<number> {
  const all = await nomad.api<{ TriggeredBy: string }[]>("evaluations");
  return all.filter(({ TriggeredBy }) => ["node-update", "alloc-stop"].includes(TriggeredBy)).length;
}

const writes = (log: string) => log.match(/audit: write="(fence|lift)"/g)?.length ?? 0;

test("with six of forty nodes empty, fences are small, cost what is said, and can be shared", async ({ lab }) => {
  const nomad = await lab.nomad(0, { ALGORITHM: "spread" });
  lab.atEnd(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: 40 }, (_, number) => `n${number}`);
  await lab.join(nomad, ...nodes.slice(0, 34));
  const task = { Resources: { CPU: 300, MemoryMB: 300 } };
  const jobs = Array.from({ length: 51 }, (_, job) => service(`job-${job}`, 4, 0, { task }));
  // One at a time, so that each sees the load of those before it.
  for (const job of jobs) await nomad.register(job).then(() => nomad.untilEvaluated());
  for (const job of jobs) await nomad.deploy(job, 4);
  await lab.join(nomad, ...nodes.slice(34));
  await nomad.deploy(system("agent", 10), 40);
  const balance = (moves: number, ...more: string[]) =>
    plan(lab, nomad, "--goal", "balance", "--max-moves", `${moves}`, ...more);
  // That is the fence for any five of the six. A node that has a sibling is no place for a replacement.
  expect(median((await balance(12)).moves.map((move) => move.fence.length))).toBeLessThanOrEqual(29);

  const [one, before] = [await balance(1, "--exact"), await caused(nomad)];
  const alone = await refereed(nomad, one, () => apply(lab, nomad, one));
  const [{ fence, evaluations }] = one.moves;
  expect(alone.stdout).toContain(
    `Fencing makes ${2 * fence.length} eligibility writes and about ${evaluations} evaluations`,
  );
  expect([alone.code, writes(alone.stderr), (await caused(nomad)) - before]).toEqual([
    0,
    2 * fence.length,
    evaluations,
  ]);

  const more = await balance(12);
  const shared = await refereed(nomad, more, () => apply(lab, nomad, more, "--parallel", "4"));
  expect(shared.code, shared.stdout).toBe(0);
  expect(shared.stdout, "two stops behind one fence").toMatch(/Stopped .*\n.* is placed on .*\n.*Stopped /);
  expect(writes(shared.stderr)).toBeLessThan(more.moves.reduce((sum, move) => sum + 2 * move.fence.length, 0));
});

test("a replacement keeps off the node on which its forerunner failed, as the preview says", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "liked");
  // With an affinity, Nomad scores every node, so its choice is certain.
  const Affinities = [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: "liked", Weight: 100 }];
  const ReschedulePolicy = { Unlimited: true, Attempts: 0, Delay: 5 * SECOND, DelayFunction: "constant" };
  const job = { Affinities, Meta: { "lab.fails_on": "liked" } };
  await nomad.register(service("web", 2, 100, { job, group: { ReschedulePolicy, Update: { MaxParallel: 0 } } }));
  await expect
    .poll(async () => (await nomad.allocs("web")).filter((it) => it.ClientStatus === "failed").length)
    .toBeGreaterThan(1);
  await nomad.setEligibility("liked", "ineligible");
  await lab.join(nomad, "a");
  await expect.poll(() => nomad.healthy("web")).toEqual(["a", "a"]);
  await lab.join(nomad, "b");
  await nomad.setEligibility("liked", "eligible");
  await nomad.untilEvaluated();
  const saved = await plan(lab, nomad);
  expect(saved.moves).toMatchObject([{ to: "b", chance_of_to: 1, fence: ["a"] }]);
  expect([(await apply(lab, nomad, saved)).code, await nomad.healthy("web")]).toEqual([0, ["a", "b"]]);
});

test("an old fence is lifted only when an operator says so", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("web", 2, 100));
  const saved = JSON.stringify(await plan(lab, nomad, "--exact"));
  const gate = async ({ url }: { url?: string }) => !url?.includes("/stop") || (await run.stop("SIGKILL"), false);
  const run = lab.start(["apply", "-", "--yes"], { NOMAD_ADDR: await proxy(lab, nomad, { gate }) }, saved);
  await run.ended;
  const fenced = await nomad.ineligible();
  // The events of nodes are made an hour older.
  const older = (_: string, time: string) => `"Timestamp":"${new Date(Date.parse(time) - 3.6e6).toISOString()}"`;
  const env = {
    NOMAD_ADDR: await proxy(lab, nomad, { rewrite: (body) => body.replaceAll(/"Timestamp":"(2[^"]+)"/g, older) }),
  };

  const { url } = await lab.serve(env);
  const unattended = await lab.run(["recover"], env);
  expect([unattended.code, unattended.stderr]).toEqual([
    2,
    expect.stringMatching(/fenced for 6\d min.*--keep-ineligible/),
  ]);
  expect([(await lab.run(["apply", "-", "--yes"], env, saved)).code, await nomad.ineligible()]).toEqual([4, fenced]);
  await page.goto(url);
  await expect(notices(page)).toContainText("Plimsoll does not lift it by itself");
  await screenshots(page, "old-fence");

  const terminal = lab.startAtTerminal(["recover"], env);
  await terminal.printed(/Type yes to lift the fence, or the names/);
  terminal.type("a\n");
  expect([(await terminal.ended).code, await nomad.ineligible(), fenced.length]).toEqual([0, ["a"], 2]);
  await expect(notices(page)).toBeEmpty();
});

test("a run goes through where each request is first answered with 429", async ({ lab }) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("web", 2, 100));
  const [saved, throttled] = [await plan(lab, nomad), new Set<string>()];
  const answer = ({ method, url }: { method?: string; url?: string }): [number, string] | undefined =>
    throttled.size < throttled.add(`${method} ${url}`).size ? [429, "Your IP is issuing too many requests"] : undefined;
  const env = { NOMAD_ADDR: await proxy(lab, nomad, { answer }) };
  const { code, stderr } = await lab.run(["apply", "-", "--yes"], env, JSON.stringify(saved));
  expect([code, [...throttled].some((request) => request.includes("/stop"))], stderr).toEqual([0, true]);
  const read = async <T>(...args: string[]) =>
    JSON.parse((await lab.run(["runs", "--json", ...args], env)).stdout) as T;
  expect((await read<Run>((await read<Runs>()).runs[0].id)).moves).toMatchObject([{ stage: "healthy" }]);
});

test("a server that cannot read the journals says that an ineligible node may be fenced", async ({ lab, page }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  const rules = 'node { policy = "read" }\nnamespace "*" { capabilities = ["list-jobs", "read-job"] }';
  const { url } = await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(rules) });
  await page.goto(url);
  await expect(headline(page)).toContainText("autoscaler");
  await expect(notices(page)).toBeEmpty();
  await nomad.setEligibility("full", "ineligible");
  await expect(notices(page)).toContainText("A run may have fenced full.");
});
