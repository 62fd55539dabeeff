// Untidy clusters, staged on a real Nomad from `e2e/cases/answers`. Where Plimsoll predicts or advises, Nomad then does it.

import { join } from "node:path";
import type { Finding, Findings } from "../support/contract.ts";
import { advised, found, remedy } from "../support/findings.ts";
import { type Lab, expect, test, untilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { type Job, type Nomad, SECOND, service } from "../support/nomad.ts";
import { headline, panel, screenshots } from "../support/pages.ts";
import { ROOT } from "../support/process.ts";
import { apply, plan } from "../support/runs.ts";
import { whatIf } from "../support/what-if.ts";

interface Staged {
  nomad: Nomad;
  /** Runs Plimsoll with these words, and gives its exit code and all that it prints. */
  say: (command: string) => Promise<[number | null, string]>;
  findings: () => Promise<Finding[]>;
}

async function stage(lab: Lab, name: string): Promise<Staged> {
  const nomad = await lab.stage(join(ROOT, "e2e/cases/answers", `${name}.json`));
  return {
    nomad,
    say: async (command) => {
      const { code, stdout, stderr } = await lab.run(command.split(" "), nomad.env);
      return [code, stdout + stderr];
    },
    findings: async () => (JSON.parse((await lab.run(["findings", "--json"], nomad.env)).stdout) as Findings).findings,
  };
}

const says = (code: number, text: RegExp) => [code, expect.stringMatching(text)];

const follow = (nomad: Nomad, command: string) => nomad.command(...command.split(" ").slice(1));

test("drain-during-smaller-canary", async ({ lab }) => {
  const { nomad, say } = await stage(lab, "drain-during-smaller-canary");
  const live = await say("what-if --drain a --strict");
  expect(live).toEqual(says(1, /Until the canary is promoted.* old version, 0\..*it needs 6,000 MB/));
  for (const flags of [[], ["--anonymize"]]) {
    const { stdout } = await lab.run(["snapshot", ...flags], nomad.env);
    const { nodes } = JSON.parse(stdout) as { nodes: { name: string; total: { memory: number } }[] };
    const large = nodes.find((node) => node.total.memory === 8192)?.name ?? "";
    const replayed = await lab.run(["what-if", "--drain", large, "--snapshot", "-"], {}, stdout);
    expect([replayed.code, replayed.stdout], "a snapshot has the old version").toEqual(says(1, /needs 6,000 MB/));
  }
  await nomad.drain("a");
  await nomad.untilUnplaced("shop");
  expect(await say("findings")).toEqual(says(0, /CRITICAL.*shop/));
});

test("a canary that is drained with the only old allocation is missing until the next evaluation", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a");
  await nomad.deploy(service("solo", 1, 64), 1);
  await nomad.register(
    service("solo", 1, 64, { group: { Update: { Canary: 1, MinHealthyTime: 0 }, Meta: { v: "2" } } }),
  );
  await expect.poll(() => nomad.healthy("solo")).toEqual(["a", "a"]);
  // Nomad evaluates the job a moment after the canary is healthy. That must be over before the drain.
  const { ID } = await nomad.api<{ ID: string }>("job/solo/deployment");
  const afterHealthy = { DeploymentID: ID, TriggeredBy: "deployment-watcher", Status: "complete" };
  await expect.poll(() => nomad.api("job/solo/evaluations")).toContainEqual(expect.objectContaining(afterHealthy));
  await lab.join(nomad, "b");
  const { code, stdout } = await lab.run(["what-if", "--drain", "a"], nomad.env);
  expect([code, stdout]).toEqual(says(1, /\(canary\) on a: The drain stops it together with every old allocation/));
  expect(stdout).toContain("The canary is missing until the job is evaluated again.");
  await nomad.drain("a");
  await expect.poll(() => nomad.healthy("solo")).toEqual(["b"]);
  await nomad.untilEvaluated();
  expect((await nomad.allocs("solo")).filter((alloc) => alloc.DesiredStatus === "run")).toHaveLength(1);
  await follow(nomad, "nomad job eval -detach solo");
  await expect.poll(() => nomad.healthy("solo")).toEqual(["b", "b"]);
});

test("drain-under-long-batch", async ({ lab }) => {
  const { nomad, say } = await stage(lab, "drain-under-long-batch");
  expect(await say("what-if --drain a --strict")).toEqual(says(1, /batch work does not move.*kills it for good/));
  await nomad.drain("a", -1);
  await expect.poll(() => nomad.allocs("render")).toMatchObject([{ DesiredStatus: "stop", ClientStatus: "complete" }]);
  await nomad.untilEvaluated();
  expect(await nomad.healthy("render")).toEqual([]);
});

test("drain-evicts-bystander", async ({ lab, page }) => {
  const { nomad } = await stage(lab, "drain-evicts-bystander");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "wiki", outcome: "no_node", evicted_by: "checkout.main[0]" },
    { job: "checkout", outcome: "moves", to: "b" },
  ]);
  await page.goto(`${(await lab.serve(nomad.env)).url}/what-if?drain=a`);
  await expect(panel(page, "Lost")).toContainText(/wiki.*Evicted by checkout/);
  await expect(panel(page, "Services that stay down").getByRole("link")).toHaveText(["wiki"]);
  await expect(panel(page, "Services that go down").getByRole("link")).toHaveText(["checkout"]);
  await screenshots(page, "drain-evicts");
  await nomad.drain("a");
  await nomad.untilUnplaced("wiki");
  await expect.poll(() => nomad.healthy("checkout")).toEqual(["b"]);
});

test("service-lost-its-copies", async ({ lab, page }) => {
  const { nomad, say, findings } = await stage(lab, "service-lost-its-copies");
  expect(await say("findings --fail-on warning")).toEqual(says(1, /CRITICAL.*shop runs 0 of 2[^]*will not reschedule/));
  await page.goto((await lab.serve(nomad.env)).url);
  await expect(headline(page)).toHaveText("shop runs 0 of 2 allocations");
  await screenshots(page, "findings-failing");
  expect((await findings())[0].remedy.text).toContain("such as a new meta value");
  await nomad.update({ ...(await nomad.api<Job>("job/shop")), Meta: { release: "2" } });
  await expect.poll(() => nomad.healthy("shop")).toEqual(["a", "b"]);
  await expect(headline(page)).toHaveText("The placement is healthy");
});

test("a service that has used up its reschedules runs again by the advised command", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "broken");
  const ReschedulePolicy = { Attempts: 1, Unlimited: false, Delay: 5 * SECOND, Interval: 3600 * SECOND };
  const group = { ReschedulePolicy, Update: { MaxParallel: 0 } };
  await nomad.register(service("shop", 1, 64, { job: { Meta: { "lab.fails_on": "broken" } }, group }));
  const { url } = await lab.serve(nomad.env);
  const { remedy } = await found(url, { kind: "failing", message: expect.stringMatching(/will not reschedule it/) });
  await lab.join(nomad, "sound");
  await nomad.setEligibility("broken", "ineligible");
  await follow(nomad, remedy.commands[1]);
  await expect.poll(() => nomad.healthy("shop")).toEqual(["sound"]);
});

test("a service whose main task is down beside its sidecar is found by a listing and by the event stream", async ({
  lab,
}) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a", "b");
  const server = await lab.serve(nomad.env, "--resync", "1h");
  await untilReady(server.url);
  const [main] = (service("mesh", 2, 64).TaskGroups as { Tasks: object[] }[])[0].Tasks;
  const Tasks = [main, { ...main, Name: "proxy", Lifecycle: { Hook: "prestart", Sidecar: true } }];
  await nomad.deploy(service("mesh", 2, 64, { job: { Meta: { "lab.tasks": "crash" } }, group: { Tasks } }), 2);
  await found(server.url, { kind: "failing", message: expect.stringMatching(/1 of 2.*main\[1] waits to restart/) });
  await expectMirrored(lab, server, nomad);
});

test("one-site-of-three", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "one-site-of-three");
  const [finding, ...others] = await findings();
  expect([finding, others]).toMatchObject([{ title: "mail and shop run in only one datacenter" }, []]);
  const { Spreads } = (await advised(nomad, finding.prevention[0].hcl)).TaskGroups[0];
  for (const job of ["mail", "shop"]) await nomad.deploy({ ...(await nomad.api<Job>(`job/${job}`)), Spreads }, 2);
  await expect.poll(async () => (await plan(lab, nomad)).moves).toHaveLength(2);
  expect(await apply(lab, nomad, await plan(lab, nomad))).toMatchObject({ code: 0 });
  expect(await findings()).toEqual([]);
});

test("with fewer nodes than groups, the advised constraint leaves none of them waiting", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "groups-share-one-node");
  await nomad.setEligibility("c", "ineligible");
  const finding = (await findings()).find(({ kind }) => kind === "stacking");
  const { Constraints } = await advised(nomad, finding?.prevention[0].hcl);
  await nomad.update({ ...(await nomad.api<Job>("job/ledger")), Constraints });
  await expect.poll(async () => (await nomad.healthy("ledger")).join()).toMatch(/^a,[ab],b$/);
});

test("groups-share-one-node", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "groups-share-one-node");
  const [finding] = await findings();
  expect(finding.title).toBe("The groups of ledger all run on a");
  expect(finding.message).toContain("Nomad spreads each group by itself");
  const { Constraints } = await advised(nomad, finding.prevention[0].hcl);
  await nomad.update({ ...(await nomad.api<Job>("job/ledger")), Constraints });
  await expect.poll(() => nomad.healthy("ledger")).toEqual(["a", "b", "c"]);
  expect(await findings()).toEqual([]);
});

test("affinity-fail-back", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "affinity-fail-back");
  const [finding] = await findings();
  expect(finding).toMatchObject({ kind: "drift", title: "encoder is not on the nodes that it prefers" });
  await remedy((await lab.serve(nomad.env)).url, finding);
  expect([await nomad.healthy("encoder"), await findings()]).toEqual([["fast1", "fast2"], []]);
});

test("blocked-by-own-drain", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "blocked-by-own-drain");
  await expect.poll(async () => (await nomad.nodes()).some((node) => node.Drain)).toBe(false);
  const [finding] = await findings();
  expect(finding).toMatchObject({ kind: "blocked", cause: "drain", nodes: ["a"] });
  expect(finding.remedy.text).toBe("Make a eligible again once its maintenance is over.");
  await follow(nomad, finding.remedy.commands[0]);
  await expect.poll(() => nomad.healthy("shop", "mail")).toEqual(["a", "a", "b", "b"]);
});

test("blocked-by-scattered-room", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "blocked-by-scattered-room");
  for (const scope of [[], ["--job", "report"]])
    expect((await plan(lab, nomad, ...scope)).moves).toMatchObject([{ job: "shop", to: "c", goal: "unblock" }]);
  const [finding] = await findings();
  expect(finding.remedy.links[0].href).toContain("goal=unblock");
  await remedy((await lab.serve(nomad.env)).url, finding);
  await expect.poll(() => nomad.healthy("report")).toHaveLength(1);
});

test("canary-has-no-port", async ({ lab }) => {
  const { say } = await stage(lab, "canary-has-no-port");
  expect(await say("fit shop")).toEqual(
    says(1, /The canary of shop is blocked[^]*canary = 0.*dynamic port.*add a node/),
  );
  expect(await say("findings")).toEqual(says(0, /The canary of shop is blocked[^]*canary = 0/));
});

test("text-against-a-number", async ({ lab }) => {
  const { say } = await stage(lab, "text-against-a-number");
  expect(await say("fit charts")).toEqual(says(1, /“500MB” is not a number.*as text[^]*limit in bytes/));
});

test("consent-that-cannot-help", async ({ lab }) => {
  const { say } = await stage(lab, "consent-that-cannot-help");
  for (const flags of ["", " --no-headroom"]) {
    const [code, text] = await say(`plan --goal pack${flags}`);
    expect([code, text]).toEqual(says(0, /No move can help/));
    expect(text).not.toMatch(/consent|--allow/);
  }
});

test("balance-against-affinity", async ({ lab }) => {
  const { nomad, findings } = await stage(lab, "balance-against-affinity");
  expect([(await plan(lab, nomad)).moves, (await findings()).filter((it) => it.severity !== "info")]).toEqual([[], []]);
});

test("ceiling-above-the-node", async ({ lab }) => {
  const { nomad } = await stage(lab, "ceiling-above-the-node");
  expect((await plan(lab, nomad)).moves).toMatchObject([{ job: "shop" }, { job: "shop" }]);
});
