// Whether one answer of Plimsoll's is Nomad's.

import type { Candidate, Reason } from "../support/contract.ts";
import { type Edge, MEASURED } from "./edges.ts";
import { FITS, NOT_CONSIDERED } from "./probe.ts";

export const UNCONSIDERED = [
  "datacenter",
  "node_pool",
  "down",
  "disconnected",
  "initializing",
  "draining",
  "ineligible",
];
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

/** One group on one node, and what Nomad says of it. */
export interface Pair {
  job: string;
  group: string;
  node: string;
  answer: string;
  /** Where it is exhausted: whether it fits once it may preempt. */
  preempts?: boolean;
  edge?: Edge;
}

/** What is wrong with our answer, if anything. */
export function compare({ answer, preempts, edge }: Pair, { reasons, preemption }: Candidate): string | undefined {
  const said = reasons.map(({ message }) => message).join(" ");
  if (reasons.some(({ kind }) => kind === "unknown")) return said;
  const ours = inNomadsWords(reasons.at(0));
  if (ours !== answer) return `Nomad says “${answer}”, and we “${ours}”: ${said}`;
  if (edge?.certain && !isMet(edge, reasons)) return `it should be short of ${edge.kind} by ${edge.short}: ${said}`;
  const outcome = preemption?.outcome;
  if (preempts !== undefined && outcome !== "may_work" && preempts !== (outcome === "would_work"))
    return `with preemption it ${preempts ? "fits" : "does not fit"}, and we say ${outcome}: ${said}`;
}

/** What a pair that agrees is a proof of. */
export function topics({ edge, preempts }: Pair, { reasons, preemption }: Candidate): string[] {
  return [
    reasons.at(0)?.kind ?? FITS,
    ...(edge && isMet(edge, reasons) ? [`${edge.kind} short by ${edge.short}`] : []),
    ...(preemption && preempts !== undefined ? [`preemption: ${preemption.outcome}`] : []),
  ];
}

function inNomadsWords(reason?: Reason): string {
  if (!reason) return FITS;
  if (!reason.nomad_key) return NOT_CONSIDERED;
  // Nomad misses a host network of the mode "none" only as it hands out ports.
  const isExhaustion = EXHAUSTED.includes(reason.kind) || reason.nomad_key.startsWith("network: ");
  return `${isExhaustion ? "exhausted" : "filtered"}: ${reason.nomad_key}`;
}

const isMet = (edge: Edge, reasons: Reason[]) =>
  (reasons.find(({ kind }) => kind === edge.kind)?.short ?? 0) === edge.short;
