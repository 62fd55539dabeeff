// Tests which allocations need which consent, and the plan's one offer, against a real Nomad.

import { join } from "node:path";
import { type ConsentPlan, EVERY_RISK, planWithConsent, rebalanceWorkload } from "../scenarios/workloads.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Job, type Nomad, SECOND, service } from "../support/nomad.ts";
import { ROOT } from "../support/process.ts";
import { applyPlan } from "../support/runs.ts";

const startCase = (lab: Lab, name: string) => lab.startCase(join(ROOT, "e2e/cases/consent", `${name}.json`));
const movedJobs = (plan: ConsentPlan) => plan.moves.map(({ job }) => job).sort();
const pinnedJobs = (plan: ConsentPlan) => Object.fromEntries(plan.pinned.map(({ job, why }) => [job, why]));

async function expectApplied(lab: Lab, nomad: Nomad, plan: ConsentPlan, ...flags: string[]): Promise<void> {
  const { code, stdout, stderr } = await applyPlan(lab, nomad, plan, ...flags);
  expect(code, stdout + stderr).toBe(0);
}

/** A container service that becomes healthy quickly. */
function container(name: string, count: number, Driver: string, config: object, group: object = {}): Job {
  const rollout = { MinHealthyTime: SECOND / 10, MaxParallel: 1 };
  const task = { Driver, Config: { image: "example.invalid/app:1", ...config } };
  return service(name, count, 64, { task, group: { Update: rollout, Migrate: rollout, ...group } });
}

/** Starts the jobs on the node `a`, and then adds the empty node `b`. */
async function stackOnOneNode(lab: Lab, nomad: Nomad, node: object, jobs: () => Promise<Job[]>): Promise<void> {
  await lab.addNodes(nomad, { ...node, name: "a" });
  const count = (job: Job) => (job.TaskGroups as { Count: number }[])[0].Count;
  await Promise.all((await jobs()).map((job) => nomad.deploy(job, count(job))));
  await lab.addNodes(nomad, { ...node, name: "b" });
}

test("a real cluster's workload: exactly the allocations without data on their host move", async ({ lab }) => {
  const { movable, allocations, inRange, offer } = await rebalanceWorkload(lab, "university");
  expect(allocations - movable[1]).toBe(3);
  // Nomad places the workload at random, and from some placements the default plan does as well as any.
  const [atFirst, byDefault, withConsent] = inRange;
  expect(withConsent).toBeGreaterThan(atFirst);
  expect(byDefault >= withConsent || offer?.startsWith("Start replacements first"), offer).toBe(true);
});

test("the offer leaves the database out, and apply takes the offered flags", async ({ lab }) => {
  const nomad = await startCase(lab, "offer-hides-the-database");
  const { stdout } = await lab.run(["plan"], nomad.env);
  expect(stdout).toContain("db: each has a writable host path, so its data would stay behind.");
  expect(stdout).toContain("Accept downtime: 3 moves, all nodes in range.");
  expect(stdout).not.toMatch(/--allow|downtime for .*db/);
  const flags = /To do that, add: (.*)/.exec(stdout)?.[1].split(" ") ?? [];

  const refused = await lab.run(["plan", "--accept", "downtime,local_mounts"], nomad.env);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("never accepted for a whole plan")]);
  const allowingAll = ["db", "blog", "chat", "docs", "feed"].flatMap((job) => ["--allow", job]);
  expect(movedJobs(await planWithConsent(lab, nomad, ...allowingAll))).toEqual(["blog", "chat", "docs"]);

  const lastResort = await planWithConsent(lab, nomad, "--allow", "db");
  expect(lastResort.moves).toMatchObject([{ job: "db", consent: ["local_mounts", "downtime"] }]);
  const withoutName = await applyPlan(lab, nomad, lastResort, ...flags);
  expect(withoutName.stdout + withoutName.stderr).toContain("its data would stay behind");
  expect(await nomad.allocs("db")).toMatchObject([{ NodeName: "a", DesiredStatus: "run" }]);

  await expectApplied(lab, nomad, await planWithConsent(lab, nomad, ...flags), ...flags);
  expect(await nomad.healthyNodes("blog", "chat", "docs", "feed")).toEqual(["a", "b", "b", "b"]);
  expect(await nomad.allocs("db")).toMatchObject([{ NodeName: "a", DesiredStatus: "run" }]);
});

test("a mount of the task's own file needs no consent", async ({ lab }) => {
  const nomad = await startCase(lab, "own-config-is-no-mount");
  const plan = await planWithConsent(lab, nomad);
  expect(plan.moves.map(({ consent }) => consent)).toEqual([undefined, undefined, undefined]);
  await expectApplied(lab, nomad, plan);
  expect(await nomad.healthyNodes("proxy")).toEqual(["a", "b", "c", "d"]);
});

test("a read-only host volume moves with consent, by allocation, by job or for the whole plan", async ({ lab }) => {
  const nomad = await startCase(lab, "read-only-volume-everywhere");
  expect(await planWithConsent(lab, nomad)).toMatchObject({ moves: [], offer: { flags: "--accept volume", moves: 3 } });
  expect((await planWithConsent(lab, nomad, "--allow", "proxy.main[0]")).moves).toHaveLength(1);
  expect((await planWithConsent(lab, nomad, "--accept", "volume")).moves).toHaveLength(3);
  await expectApplied(lab, nomad, await planWithConsent(lab, nomad, "--allow", "proxy"), "--allow", "proxy");
  expect(await nomad.healthyNodes("proxy")).toEqual(["a", "b", "c", "d"]);
});

test("Podman's mounts are told apart, and a shared path moves only while it is declared", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const podman = (name: string, config: object) => container(name, 2, "podman", config);
  await stackOnOneNode(lab, nomad, { drivers: { podman: "healthy" } }, () =>
    Promise.resolve([
      podman("plain", { volumes: ["local/a:/a", "/etc/ssl:/ssl:ro,noexec", "/run/podman.sock:/s"], tmpfs: ["/tmp"] }),
      podman("data", { volumes: ["/srv/secret-place:/data:Z"] }),
      podman("radio", { devices: ["/dev/ttyUSB0"] }),
      podman("media", { volumes: ["/mnt/nfs/media:/media"] }),
    ]),
  );
  const undeclared = await planWithConsent(lab, nomad, ...EVERY_RISK);
  const staysBehind = "has a writable host path, so its data would stay behind";
  expect(pinnedJobs(undeclared)).toEqual({ data: staysBehind, media: staysBehind, radio: "uses a device" });
  expect([movedJobs(undeclared), undeclared.offer]).toEqual([["plain"], undefined]);
  expect((await lab.run(["snapshot"], nomad.env)).stdout).not.toContain("secret-place");

  const shared = ["--shared-path", "/mnt/nfs"];
  const plan = await planWithConsent(lab, nomad, ...shared);
  expect(movedJobs(plan)).toEqual(["media", "plain"]);
  const refused = await applyPlan(lab, nomad, plan);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("--shared-path")]);
  await expectApplied(lab, nomad, plan, ...shared);
  expect(await nomad.healthyNodes("media", "plain")).toEqual(["a", "a", "b", "b"]);
});

test("a multi-node CSI volume starts first, and a single-node one stops first and only by name", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const withVolume = async (ID: string, count: number, AccessMode: string) => {
    const modes = { AccessMode, AttachmentMode: "file-system" };
    const volume = { ID, Name: ID, ExternalID: ID, PluginID: "disks", RequestedCapabilities: [modes] };
    await nomad.api(`volume/csi/${ID}`, { Volumes: [volume] });
    return container(
      ID,
      count,
      "docker",
      {},
      { Volumes: { data: { Name: "data", Type: "csi", Source: ID, ...modes } } },
    );
  };
  await stackOnOneNode(lab, nomad, { csi: { disks: { healthy: true } } }, async () => [
    await withVolume("shared", 2, "multi-node-multi-writer"),
    await withVolume("single", 1, "single-node-writer"),
  ]);
  expect((await planWithConsent(lab, nomad)).moves).toEqual([]);
  const plan = await planWithConsent(lab, nomad, ...EVERY_RISK);
  expect(plan.moves).toMatchObject([{ job: "shared", method: "start-first", consent: ["volume"] }]);
  expect(pinnedJobs(plan)).toEqual({ single: expect.stringContaining("must detach") });
  await expectApplied(lab, nomad, plan, ...EVERY_RISK);
  expect(await nomad.healthyNodes("shared")).toEqual(["a", "b"]);

  const move = ["move", "single", ...EVERY_RISK];
  expect(JSON.parse((await lab.run([...move, "--dry-run", "--json"], nomad.env)).stdout)).toMatchObject({
    plan: { moves: [{ method: "stop-first", to: "b", consent: ["csi_volume", "downtime"] }] },
  });
  expect((await lab.run([...move, "--yes"], nomad.env)).code).not.toBe(0);
  expect(await nomad.allocs("single")).toMatchObject([{ NodeName: "a", DesiredStatus: "run" }]);
});

test("an owner's meta gives standing consent, and can ask for start-first only", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const single = (name: string, Meta: object) => container(name, 1, "docker", {}, { Meta });
  await stackOnOneNode(lab, nomad, { memory: 512 }, () =>
    Promise.resolve([
      { ...single("accepts", {}), Meta: { "plimsoll.accept": "downtime" } },
      single("starts", { "plimsoll.move": "start-first" }),
      single("silent-1", {}),
      single("silent-2", {}),
    ]),
  );
  const byDefault = await planWithConsent(lab, nomad, "--goal", "balance");
  expect(byDefault.moves).toMatchObject([{ job: "accepts", accepted_by_owner: ["downtime"] }]);
  expect(pinnedJobs(byDefault).starts).toContain("only be moved with the method start-first");

  const plan = await planWithConsent(lab, nomad, "--goal", "balance", "--method", "start-first");
  const methods = Object.fromEntries(plan.moves.map(({ job, method }) => [job, method]));
  expect(methods).toEqual({ accepts: "stop-first", starts: "start-first" });
  await expectApplied(lab, nomad, plan, "--method", "start-first");
  expect(await nomad.healthyNodes("accepts", "starts")).toEqual(["b", "b"]);
});
