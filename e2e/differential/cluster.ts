// Builds a random cluster on a real Nomad, and then stops it from changing.

import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type AllocWithResources, type Nomad, service } from "../support/nomad.ts";
import type { Env } from "../support/process.ts";
import type { Rng } from "../support/rng.ts";
import { makeConstraint } from "./constraints.ts";
import { CSI_VOLUMES, randomService } from "./jobs.ts";
import { afterRestart, randomNode } from "./nodes.ts";

const ALL_PREEMPT = { SystemSchedulerEnabled: true, SysBatchSchedulerEnabled: true };

/**
 * Builds the cluster, and pauses the scheduler. The first five nodes are down, disconnected, initializing, draining and
 * ineligible.
 */
export async function startRandomCluster(lab: Lab, rng: Rng, count: number, settings: Env): Promise<Nomad> {
  const nomad = await lab.startNomad(0, settings);
  lab.onCleanup(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: count }, (_, index) => randomNode(rng, `${rng.pick(["a", "n"])}-${index}`));
  const [drained, ineligible] = nodes.slice(3);
  const fleet = await lab.addNodes(nomad, ...nodes);
  for (const { ID, PluginID, Topologies, ...modes } of CSI_VOLUMES.slice(0, -1)) {
    const volume = { ID, PluginID, Topologies, Name: ID, ExternalID: ID, RequestedCapabilities: [modes] };
    await nomad.api(`volume/csi/${ID}`, { Volumes: [{ ...volume, RequestedTopologies: { Required: Topologies } }] });
  }

  // A drain lasts only while an allocation is left on the node, so this job keeps the node draining.
  const pinnedToDrained = { NodePool: "all", Constraints: [makeConstraint("${node.unique.name}", "=", drained.name)] };
  await nomad.register(service("anchor", 1, 10, { job: pinnedToDrained }));
  await waitUntilSettled(nomad);
  // Each node gets one job at a time, and blocked jobs are purged, so that a seed always gives the same cluster.
  const services = [];
  for (let wave = 0; wave < 5; wave++) {
    const jobs = rng.some(0.6, nodes).map((node) => randomService(rng, `${node.name}-${wave}`, node));
    for (const job of jobs) await nomad.register(job);
    await waitUntilSettled(nomad);
    services.push(...jobs);
  }
  const blocked = await nomad.api<{ JobID: string }[]>("evaluations?status=blocked");
  for (const { JobID } of [...blocked, ...(await allocsWithPortCollision(nomad))])
    await nomad.api(`job/${JobID}?purge=true`, undefined, "DELETE");
  // Some of these jobs stop and free their resources. Those with `linger` never stop, and keep them.
  for (const job of rng.some(0.25, services)) await nomad.api(`job/${job.ID}`, undefined, "DELETE");
  await waitUntilSettled(nomad);

  await nomad.configureScheduler({ PauseEvalBroker: true, PreemptionConfig: ALL_PREEMPT });
  await fleet.stop();
  const statuses = ["down", "disconnected", "initializing"];
  await lab.addNodes(
    nomad,
    ...nodes.map((node, index) => ({ ...afterRestart(rng, node), status: statuses[index] ?? "ready" })),
  );
  await nomad.setEligibility(ineligible.name, "ineligible");
  await nomad.drain(drained.name, 0);
  return nomad;
}

/**
 * Returns the allocations that share a port with one that does not ignore collisions. Nomad sees such a node as valid
 * or as overcommitted, depending on the order in which it counts the two.
 */
async function allocsWithPortCollision(nomad: Nomad): Promise<AllocWithResources[]> {
  const allocs = await nomad.allocsWithResources();
  const ports = (alloc: AllocWithResources, shared: boolean) =>
    (alloc.AllocatedResources.Shared.Ports ?? [])
      .filter((port) => Boolean(port.IgnoreCollision) === shared)
      .map((port) => `${port.HostIP}:${port.Value}`);
  const exclusive = new Set(allocs.flatMap((alloc) => ports(alloc, false)));
  return allocs.filter((alloc) => ports(alloc, true).some((port) => exclusive.has(port)));
}

/** Waits until no evaluation is pending, and each allocation has reached its final state. */
async function waitUntilSettled(nomad: Nomad): Promise<void> {
  const unsettled = async () => {
    const evaluations = await nomad.api<unknown[]>("evaluations?status=pending");
    const jobs = await nomad.api<{ ID: string; Meta?: Record<string, string> }[]>("jobs?meta=true");
    const isFinal = ({ JobID, DesiredStatus, ClientStatus }: AllocStub) => {
      const behaviour = jobs.find((job) => job.ID === JobID)?.Meta?.["lab.tasks"];
      if (DesiredStatus === "run") return behaviour === "stall" || ClientStatus === "running";
      return behaviour === "linger" || ClientStatus === "complete";
    };
    const allocs = await nomad.api<AllocStub[]>("allocations?task_states=false");
    return evaluations.length + allocs.filter((alloc) => !isFinal(alloc)).length;
  };
  await expect.poll(unsettled, { timeout: 90_000 }).toBe(0);
}
