// Compares Plimsoll's placement check with Nomad's scheduler, for random system jobs on a random cluster.

import { writeFileSync } from "node:fs";
import { type Lab, expect, test } from "../support/fixtures.ts";
import type { NodeStub, Nomad } from "../support/nomad.ts";
import type { Env } from "../support/process.ts";
import { Rng } from "../support/rng.ts";
import { type Probe, boundaryProbes } from "./boundaries.ts";
import { startRandomCluster } from "./cluster.ts";
import { type Pair, compare, exercisedRules } from "./compare.ts";
import { FitClient } from "./fit-client.ts";
import { type RandomJob, randomSystemJob } from "./jobs.ts";
import { FITS, askScheduler } from "./probe.ts";

const PARALLEL_PROBES = 4;
const MAX_SAVED_DISAGREEMENTS = 10;

export interface ComparisonResult {
  pairs: number;
  disagreements: string[];
  /** How many of the agreeing pairs exercised each first reason, each boundary and each outcome of preemption. */
  ruleCounts: Record<string, number>;
}

export class FitHarness {
  private readonly pairs: Pair[] = [];

  private constructor(
    readonly nomad: Nomad,
    /**
     * The nodes on which preemption is not tested, because a task-level network block holds bandwidth. There Nomad
     * picks victims at random, and even a job plan adds their bandwidth to its record of the node.
     */
    private readonly skipPreemptionOn: Set<string>,
  ) {}

  /** Builds the cluster, and records Nomad's result for every pair. `e2e/lab/cluster` lists the settings. */
  static async prepare(
    lab: Lab,
    seed: string,
    size: { nodes: number; jobs: number },
    settings: Env = {},
  ): Promise<FitHarness> {
    const rng = new Rng(seed);
    const nomad = await startRandomCluster(lab, rng, size.nodes, settings);
    const allocs = await nomad.allocsWithResources();
    const withTaskNetworks = allocs.filter((alloc) =>
      Object.values(alloc.AllocatedResources.Tasks).some((task) => task.Networks?.length),
    );
    const harness = new FitHarness(nomad, new Set(withTaskNetworks.map((alloc) => alloc.NodeID)));
    const jobs = [];
    for (let index = 0; index < size.jobs; index++)
      jobs.push(await harness.register(randomSystemJob(rng, `job-${index}`)));

    const nodes = await nomad.nodes();
    const client = await FitClient.start(lab, nomad.env);
    for (const job of jobs) {
      await harness.probeAll(
        job,
        job.TaskGroups.flatMap((group) => nodes.map(({ ID }) => ({ group, node: ID }))),
      );
      const boundaries = boundaryProbes(job, await client.fit(job.ID));
      if (boundaries.length === 0) continue;
      const smaller = await harness.register({
        ...job,
        ID: `${job.ID}-edges`,
        TaskGroups: boundaries.map(({ group }) => group),
      });
      await harness.probeAll(smaller, boundaries);
    }
    await client.close();
    expect(nodeStatuses(await nomad.nodes()), "the nodes have not changed").toEqual(nodeStatuses(nodes));
    return harness;
  }

  /** Starts Plimsoll, and compares its result for every pair with Nomad's. `env` can point it at a proxy. */
  async compareAll(lab: Lab, env?: Env): Promise<ComparisonResult> {
    const client = await FitClient.start(lab, env ?? this.nomad.env);
    const result: ComparisonResult = { pairs: this.pairs.length, disagreements: [], ruleCounts: {} };
    for (const pair of this.pairs) {
      const group = (await client.fit(pair.job)).groups.find(({ group }) => group === pair.group);
      const candidate = group?.nodes.find(({ id }) => id === pair.node);
      const difference = candidate ? compare(pair, candidate) : "Plimsoll has no result";
      if (difference) {
        const title = `${pair.job} ${pair.group} on ${candidate?.name}`;
        result.disagreements.push(`${title}: ${difference}`);
        if (result.disagreements.length <= MAX_SAVED_DISAGREEMENTS && !env) await this.saveEvidence(title, pair);
      } else if (candidate) {
        for (const rule of exercisedRules(pair, candidate))
          result.ruleCounts[rule] = (result.ruleCounts[rule] ?? 0) + 1;
      }
    }
    await client.close();
    return result;
  }

  /** Saves the job, the node and its allocations to the test's output, for debugging. */
  private async saveEvidence(title: string, { job, node }: Pair): Promise<void> {
    const objects = await Promise.all(
      [`job/${job}`, `node/${node}`, `node/${node}/allocations`].map((path) => this.nomad.api(path)),
    );
    writeFileSync(test.info().outputPath(`${title}.json`), JSON.stringify(objects));
  }

  /** Registers a job, and returns it as Nomad stores it, with the constraints and tasks that Nomad adds. */
  private async register(job: RandomJob): Promise<RandomJob> {
    await this.nomad.register(job);
    return this.nomad.api(`job/${job.ID}`);
  }

  private async probeAll(job: RandomJob, probes: Probe[]): Promise<void> {
    const queue = probes.values();
    const worker = async () => {
      for (const probe of queue) await this.probeOne(job, probe);
    };
    await Promise.all(Array.from({ length: PARALLEL_PROBES }, worker));
  }

  private async probeOne(job: RandomJob, { group, node, boundary }: Probe): Promise<void> {
    const nomadResult = await askScheduler(this.nomad, job, group, node);
    const withPreemption =
      nomadResult.startsWith("exhausted") &&
      !this.skipPreemptionOn.has(node) &&
      (await askScheduler(this.nomad, job, group, node, Number(job.Priority)));
    this.pairs.push({
      job: job.ID,
      group: group.Name,
      node,
      nomadResult,
      boundary,
      preempts: withPreemption ? withPreemption === FITS : undefined,
    });
  }
}

const nodeStatuses = (nodes: NodeStub[]) => nodes.map((node) => `${node.Name} ${node.Status}`);
