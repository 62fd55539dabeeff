// A random cluster on a real Nomad, brought to a standstill.

import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type Nomad, type SizedAlloc, service } from "../support/nomad.ts";
import type { Env } from "../support/process.ts";
import { rule } from "./constraints.ts";
import type { Dice } from "./dice.ts";
import { CSI_VOLUMES, tenant } from "./jobs.ts";
import { node, restarted } from "./nodes.ts";

const ALL_PREEMPT = { SystemSchedulerEnabled: true, SysBatchSchedulerEnabled: true };

/** The first five nodes are out of service, each in its own way. The scheduler is left paused. */
export async function stage(lab: Lab, dice: Dice, count: number, settings: Env): Promise<Nomad> {
  const nomad = await lab.nomad(0, settings);
  lab.atEnd(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: count }, (_, index) => node(dice, `${dice.pick(["a", "n"])}-${index}`));
  const [drained, ineligible] = nodes.slice(3);
  const fleet = await lab.join(nomad, ...nodes);
  for (const { ID, PluginID, Topologies, ...modes } of CSI_VOLUMES.slice(0, -1)) {
    const volume = { ID, PluginID, Topologies, Name: ID, ExternalID: ID, RequestedCapabilities: [modes] };
    await nomad.api(`volume/csi/${ID}`, { Volumes: [{ ...volume, RequestedTopologies: { Required: Topologies } }] });
  }

  // A drain lasts only while something is left on the node.
  const anchor = { NodePool: "all", Constraints: [rule("${node.unique.name}", "=", drained.name)] };
  await nomad.register(service("anchor", 1, 10, { job: anchor }));
  await settled(nomad);
  // A node gets one at a time, and none is left to wait, so that a seed gives the same cluster each time.
  const tenants = [];
  for (let wave = 0; wave < 5; wave++) {
    const jobs = dice.some(0.6, nodes).map((node) => tenant(dice, `${node.name}-${wave}`, node));
    for (const job of jobs) await nomad.register(job);
    await settled(nomad);
    tenants.push(...jobs);
  }
  const blocked = await nomad.api<{ JobID: string }[]>("evaluations?status=blocked");
  for (const { JobID } of [...blocked, ...(await intruders(nomad))])
    await nomad.api(`job/${JobID}?purge=true`, undefined, "DELETE");
  // Of these, some stop and free their room. Those that linger hold it.
  for (const job of dice.some(0.25, tenants)) await nomad.api(`job/${job.ID}`, undefined, "DELETE");
  await settled(nomad);

  await nomad.configure({ PauseEvalBroker: true, PreemptionConfig: ALL_PREEMPT });
  await fleet.stop();
  const statuses = ["down", "disconnected", "initializing"];
  await lab.join(
    nomad,
    ...nodes.map((node, index) => ({ ...restarted(dice, node), status: statuses[index] ?? "ready" })),
  );
  await nomad.setEligibility(ineligible.name, "ineligible");
  await nomad.drain(drained.name, 0);
  return nomad;
}

/**
 * Those that share a port with an allocation that did not agree to it. Nomad then takes the node for
 * sound or for broken, by the order in which it happens to count the two.
 */
async function intruders(nomad: Nomad): Promise<SizedAlloc[]> {
  const allocs = await nomad.sizedAllocs();
  const ports = (alloc: SizedAlloc, shared: boolean) =>
    (alloc.AllocatedResources.Shared.Ports ?? [])
      .filter((port) => Boolean(port.IgnoreCollision) === shared)
      .map((port) => `${port.HostIP}:${port.Value}`);
  const exclusive = new Set(allocs.flatMap((alloc) => ports(alloc, false)));
  return allocs.filter((alloc) => ports(alloc, true).some((port) => exclusive.has(port)));
}

/** No evaluation is in line, and each allocation has done all that it will do. */
async function settled(nomad: Nomad): Promise<void> {
  const unsettled = async () => {
    const evaluations = await nomad.api<unknown[]>("evaluations?status=pending");
    const jobs = await nomad.api<{ ID: string; Meta?: Record<string, string> }[]>("jobs?meta=true");
    const isAtRest = ({ JobID, DesiredStatus, ClientStatus }: AllocStub) => {
      const manner = jobs.find((job) => job.ID === JobID)?.Meta?.["lab.tasks"];
      if (DesiredStatus === "run") return manner === "stall" || ClientStatus === "running";
      return manner === "linger" || ClientStatus === "complete";
    };
    const allocs = await nomad.api<AllocStub[]>("allocations?task_states=false");
    return evaluations.length + allocs.filter((alloc) => !isAtRest(alloc)).length;
  };
  await expect.poll(unsettled, { timeout: 90_000 }).toBe(0);
}
