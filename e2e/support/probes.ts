// Services that answer HTTP on real clients, and probes that notice when fewer of their allocations do.

import { get } from "node:http";
import { CLIENT_ADDRESS, type Job, type Nomad, SECOND, service } from "./nomad.ts";

const WEB_SERVER = `
  require("node:http").createServer((_, reply) => reply.end()).listen(process.env.NOMAD_PORT_http, process.argv[1]);
  setTimeout(process.exit, 1_200_000);`;

export interface ProbeCounts {
  probes: number;
  /** The probes that found fewer allocations answering than the count. */
  short: number;
}

export function webService(name: string, count: number, memory = 64, group: object = {}): Job {
  const Checks = [{ Type: "http", Path: "/", Interval: SECOND, Timeout: 10 * SECOND }];
  return service(name, count, memory, {
    group: {
      Networks: [{ DynamicPorts: [{ Label: "http" }] }],
      Services: [{ Name: name, Provider: "nomad", Address: CLIENT_ADDRESS, PortLabel: "http", Checks }],
      Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }],
      ShutdownDelay: SECOND,
      Update: { MinHealthyTime: 2 * SECOND, MaxParallel: 1 },
      ...group,
    },
    task: { Config: { command: process.execPath, args: ["-e", WEB_SERVER, CLIENT_ADDRESS] } },
  });
}

/** There is no timeout, so that a busy machine cannot make a working allocation count as down. */
function answers(url: string): Promise<boolean> {
  return new Promise((done) => {
    const request = get(url, { agent: false }, (reply) => done(reply.resume().statusCode === 200));
    request.on("error", () => done(false));
  });
}

/** Tries every registered address. A shortfall counts only if the addresses were still the same afterwards. */
async function isShort(nomad: Nomad, job: Job): Promise<boolean> {
  const [{ Count: count }] = job.TaskGroups as { Count: number }[];
  const registeredUrls = async () =>
    (await nomad.api<{ Address: string; Port: number }[]>(`service/${job.ID}`))
      .map(({ Address, Port }) => `http://${Address}:${Port}`)
      .sort();
  for (let urls = await registeredUrls(); ;) {
    if ((await Promise.all(urls.map(answers))).filter(Boolean).length >= count) return false;
    const urlsAfter = await registeredUrls();
    if (urlsAfter.join() === urls.join()) return true;
    urls = urlsAfter;
  }
}

/** Probes each job for as long as `action` takes. */
export async function probeDuring(
  nomad: Nomad,
  jobs: Job[],
  intervalMs: number,
  action: () => Promise<void>,
): Promise<ProbeCounts[]> {
  const probes = jobs.map((): Promise<boolean>[] => []);
  const timer = setInterval(() => jobs.forEach((job, index) => probes[index].push(isShort(nomad, job))), intervalMs);
  await action().finally(() => clearInterval(timer));
  const results = await Promise.all(probes.map((ofJob) => Promise.all(ofJob)));
  return results.map((ofJob) => ({ probes: ofJob.length, short: ofJob.filter(Boolean).length }));
}
