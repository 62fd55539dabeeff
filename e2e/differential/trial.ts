// Plimsoll's answers against Nomad's, for random system jobs on a random cluster.

import { writeFileSync } from "node:fs";
import type { Candidate, Fit, Reason } from "../support/contract.ts";
import { type Lab, expect, getJson, test } from "../support/fixtures.ts";
import type { NodeStub, Nomad } from "../support/nomad.ts";
import type { Env } from "../support/process.ts";
import { Dice } from "./dice.ts";
import { type Group, type RandomJob, question } from "./jobs.ts";
import { FITS, NOT_CONSIDERED, probe } from "./probe.ts";
import { stage } from "./stage.ts";

export const UNCONSIDERED = [
  "datacenter",
  "node_pool",
  "down",
  "disconnected",
  "initializing",
  "draining",
  "ineligible",
];
export const MEASURED = ["cpu", "cores", "memory", "disk"];
export const EXHAUSTED = [...MEASURED, "port", "bandwidth", "device_count", "max_allocs"];
export const FILTERED = [
  "constraint",
  "implied_constraint",
  "distinct_property",
  "driver",
  "host_volume",
  "csi",
  "network",
  "device",
];

/** For each job and measured resource, how many shortfalls are tried at their edge. */
const EDGES = 3;
const AT_ONCE = 4;
const KEPT = 10;

/** One group on one node, and what Nomad says of it. */
interface Pair {
  job: string;
  group: string;
  node: string;
  answer: string;
  /** Where it is exhausted: whether it fits once it may preempt. */
  preempts?: boolean;
  /** The group was made smaller, until by our figures it lacks this much. */
  edge?: { kind: string; short: number };
}

interface SizedAlloc {
  NodeID: string;
  AllocatedResources: { Tasks: Record<string, { Networks: unknown[] | null }> };
}

export interface Result {
  pairs: number;
  disagreements: string[];
  /** Of the pairs that agree: how often each kind came first, each edge was met, and each outcome of preemption. */
  seen: Record<string, number>;
}

export class Trial {
  private readonly pairs: Pair[] = [];

  private constructor(
    readonly nomad: Nomad,
    /**
     * Where a task's own network block holds bandwidth, preemption is not tried. Nomad picks its victims there at
     * random, and even a plan adds their bandwidth to its record of the node.
     */
    private readonly untried: Set<string>,
  ) {}

  /** `settings` are those of the lab's `cluster`. */
  static async prepare(
    lab: Lab,
    seed: string,
    size: { nodes: number; jobs: number },
    settings: Env = {},
  ): Promise<Trial> {
    const dice = new Dice(seed);
    const nomad = await stage(lab, dice, size.nodes, settings);
    const allocs = await nomad.api<SizedAlloc[]>("allocations?resources=true&task_states=false");
    const old = allocs.filter((alloc) =>
      Object.values(alloc.AllocatedResources.Tasks).some((task) => task.Networks?.length),
    );
    const trial = new Trial(nomad, new Set(old.map((alloc) => alloc.NodeID)));
    const jobs = [];
    for (let index = 0; index < size.jobs; index++) jobs.push(await trial.store(question(dice, `job-${index}`)));

    const nodes = await trial.nomad.nodes();
    await inTurn(
      jobs.flatMap((job) =>
        job.TaskGroups.flatMap((group) =>
          nodes.map(
            ({ ID }) =>
              () =>
                trial.ask(job, group, ID),
          ),
        ),
      ),
    );
    const ours = await Answers.of(lab, trial.nomad.env);
    for (const job of jobs) await trial.askAtEdges(job, await ours.fit(job.ID));
    await ours.close();
    expect(standings(await trial.nomad.nodes()), "the cluster has stood still").toEqual(standings(nodes));
    return trial;
  }

  /** Compares every pair with what a Plimsoll says that reads the cluster, directly or through `env`. */
  async judge(lab: Lab, env?: Env): Promise<Result> {
    const ours = await Answers.of(lab, env ?? this.nomad.env);
    const result: Result = { pairs: this.pairs.length, disagreements: [], seen: {} };
    for (const pair of this.pairs) {
      const group = (await ours.fit(pair.job)).groups.find(({ group }) => group === pair.group);
      const candidate = group?.nodes.find(({ id }) => id === pair.node);
      const objection = candidate ? compare(pair, candidate) : "we have no answer";
      if (objection) {
        const title = `${pair.job} ${pair.group} on ${candidate?.name}`;
        if (result.disagreements.push(`${title}: ${objection}`) <= KEPT && !env) await this.keep(title, pair);
      } else if (candidate) {
        for (const topic of topics(pair, candidate)) result.seen[topic] = (result.seen[topic] ?? 0) + 1;
      }
    }
    await ours.close();
    return result;
  }

  /** Leaves what Nomad decided on among the test's results. */
  private async keep(title: string, { job, node }: Pair): Promise<void> {
    const facts = await Promise.all(
      [`job/${job}`, `node/${node}`, `node/${node}/allocations`].map((path) => this.nomad.api(path)),
    );
    writeFileSync(test.info().outputPath(`${title}.json`), JSON.stringify(facts));
  }

  /** The job as Nomad keeps it, with the constraints and tasks that it adds. */
  private async store(job: RandomJob): Promise<RandomJob> {
    await this.nomad.register(job);
    return this.nomad.api(`job/${job.ID}`);
  }

  private async ask(job: RandomJob, group: Group, node: string, edge?: Pair["edge"]): Promise<void> {
    const answer = await probe(this.nomad, job, group, node);
    const forced =
      answer.startsWith("exhausted") &&
      !this.untried.has(node) &&
      (await probe(this.nomad, job, group, node, Number(job.Priority)));
    this.pairs.push({
      job: job.ID,
      group: group.Name,
      node,
      answer,
      edge,
      preempts: forced ? forced === FITS : undefined,
    });
  }

  /** Where we say "short by n", asks again with n less, and with one more than that. */
  private async askAtEdges(job: RandomJob, fit: Fit): Promise<void> {
    const shortfalls = job.TaskGroups.flatMap((group) => {
      const nodes = fit.groups.find((each) => each.group === group.Name)?.nodes ?? [];
      return nodes.map((node) => ({ group, node: node.id, reason: first(node) }));
    });
    const variants = MEASURED.flatMap((kind) => {
      const edges = shortfalls.flatMap(({ group, node, reason }) => {
        if (reason?.kind !== kind || reason.short === undefined) return [];
        const [exact, over] = [0, 1].map((short) => shrunk(group, kind, (reason.short ?? 0) - short));
        return exact && over ? [[exact, over].map((group, short) => ({ group, node, edge: { kind, short } }))] : [];
      });
      return edges.slice(0, EDGES).flat();
    });
    if (variants.length === 0) return;
    const TaskGroups = variants.map(({ group }, index) => ({ ...group, Name: `e${index}` }));
    const stored = await this.store({ ...job, ID: `${job.ID}-edges`, TaskGroups });
    await inTurn(
      variants.map(
        ({ node, edge }, index) =>
          () =>
            this.ask(stored, stored.TaskGroups[index], node, edge),
      ),
    );
  }
}

/** The group with its disk, or its largest task, made smaller. */
function shrunk(original: Group, kind: string, by: number): Group | undefined {
  const group = structuredClone(original);
  if (kind === "disk") return (group.EphemeralDisk.SizeMB -= by) >= 300 ? group : undefined;
  const field = kind === "cpu" ? "CPU" : kind === "cores" ? "Cores" : "MemoryMB";
  const [{ Resources }] = group.Tasks.toSorted((a, b) => (b.Resources[field] ?? 0) - (a.Resources[field] ?? 0));
  return (Resources[field] = (Resources[field] ?? 0) - by) >= (kind === "cores" ? 1 : 10) ? group : undefined;
}

const standings = (nodes: NodeStub[]) => nodes.map((node) => `${node.Name} ${node.Status}`);

const first = (candidate: Candidate): Reason | undefined => candidate.reasons.at(0);

/** What is wrong with our answer, if anything. */
function compare({ answer, preempts }: Pair, candidate: Candidate): string | undefined {
  const unknown = candidate.reasons.find(({ kind }) => kind === "unknown");
  if (unknown) return unknown.message;
  const reason = first(candidate);
  // Nomad misses a host network of the mode "none" only as it hands out ports.
  const isExhaustion = ({ kind, nomad_key }: Reason) => EXHAUSTED.includes(kind) || nomad_key?.startsWith("network: ");
  // Nomad has no key for a node that it does not consider.
  const ours = !reason
    ? FITS
    : !reason.nomad_key
      ? NOT_CONSIDERED
      : `${isExhaustion(reason) ? "exhausted" : "filtered"}: ${reason.nomad_key}`;
  if (ours !== answer) return `Nomad says “${answer}”, and we “${ours}” (${reason?.message})`;
  const outcome = candidate.preemption?.outcome;
  if (preempts !== undefined && outcome !== "may_work" && preempts !== (outcome === "would_work"))
    return `with preemption it ${preempts ? "fits" : "does not fit"}, and we say ${outcome} (${candidate.reasons.map(({ label }) => label).join()})`;
}

function topics({ edge, preempts }: Pair, candidate: Candidate): string[] {
  const { reasons, preemption } = candidate;
  // In a group with phases, a smaller task need not make a smaller group. Such a pair is no edge.
  const short = reasons.find(({ kind }) => kind === edge?.kind)?.short ?? 0;
  return [
    first(candidate)?.kind ?? FITS,
    ...(edge?.short === short ? [`${edge.kind} short by ${short}`] : []),
    ...(preemption && preempts !== undefined ? [`preemption: ${preemption.outcome}`] : []),
  ];
}

/** A Plimsoll that has read the cluster as it stands. */
class Answers {
  private readonly read = new Map<string, Fit>();

  private constructor(
    private readonly url: string,
    readonly close: () => Promise<unknown>,
  ) {}

  static async of(lab: Lab, env: Env): Promise<Answers> {
    const { url, child } = await lab.serve(env, "--read-only");
    await expect.poll(async () => (await fetch(`${url}/readyz`)).status).toBe(200);
    return new Answers(url, () => child.stop());
  }

  async fit(job: string): Promise<Fit> {
    const fit = this.read.get(job) ?? (await getJson<Fit>(`${this.url}/api/v1/jobs/default/${job}`));
    this.read.set(job, fit);
    return fit;
  }
}

async function inTurn(work: (() => Promise<void>)[]): Promise<void> {
  const queue = work.values();
  const worker = async () => {
    for (const next of queue) await next();
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}
