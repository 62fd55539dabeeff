// Plimsoll's answers against Nomad's, for random system jobs on a random cluster.

import { writeFileSync } from "node:fs";
import { type Lab, expect, test } from "../support/fixtures.ts";
import type { NodeStub, Nomad } from "../support/nomad.ts";
import type { Env } from "../support/process.ts";
import { Answers } from "./answers.ts";
import { type Pair, compare, topics } from "./compare.ts";
import { Dice } from "./dice.ts";
import { type Question, atEdges } from "./edges.ts";
import { type RandomJob, question } from "./jobs.ts";
import { FITS, probe } from "./probe.ts";
import { stage } from "./stage.ts";

const AT_ONCE = 4;
const KEPT = 10;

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
    const allocs = await nomad.sizedAllocs();
    const old = allocs.filter((alloc) =>
      Object.values(alloc.AllocatedResources.Tasks).some((task) => task.Networks?.length),
    );
    const trial = new Trial(nomad, new Set(old.map((alloc) => alloc.NodeID)));
    const jobs = [];
    for (let index = 0; index < size.jobs; index++) jobs.push(await trial.store(question(dice, `job-${index}`)));

    const nodes = await nomad.nodes();
    const ours = await Answers.of(lab, nomad.env);
    for (const job of jobs) {
      await trial.askAll(
        job,
        job.TaskGroups.flatMap((group) => nodes.map(({ ID }) => ({ group, node: ID }))),
      );
      const edges = atEdges(job, await ours.fit(job.ID));
      if (edges.length === 0) continue;
      const smaller = await trial.store({ ...job, ID: `${job.ID}-edges`, TaskGroups: edges.map(({ group }) => group) });
      await trial.askAll(smaller, edges);
    }
    await ours.close();
    expect(standings(await nomad.nodes()), "the cluster has stood still").toEqual(standings(nodes));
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

  private async askAll(job: RandomJob, questions: Question[]): Promise<void> {
    const queue = questions.values();
    const worker = async () => {
      for (const question of queue) await this.ask(job, question);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, worker));
  }

  private async ask(job: RandomJob, { group, node, edge }: Question): Promise<void> {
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
}

const standings = (nodes: NodeStub[]) => nodes.map((node) => `${node.Name} ${node.Status}`);
