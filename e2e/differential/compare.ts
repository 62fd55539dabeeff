// Compares one result of the placement check with Nomad's result.

import type { Candidate, Reason } from "../support/api-types.ts";
import { type Boundary, MEASURED_KINDS } from "./boundaries.ts";
import { FITS, NOT_CONSIDERED } from "./probe.ts";

export const NOT_CONSIDERED_KINDS = [
  "datacenter",
  "node_pool",
  "down",
  "disconnected",
  "initializing",
  "draining",
  "ineligible",
];
export const EXHAUSTED_KINDS = [...MEASURED_KINDS, "port", "bandwidth", "device_count", "max_allocs"];
export const FILTERED_KINDS = [
  "constraint",
  "implied_constraint",
  "distinct_property",
  "driver",
  "host_volume",
  "csi",
  "network",
  "device",
];

/** One group on one node, with Nomad's result for it. */
export interface Pair {
  job: string;
  group: string;
  node: string;
  nomadResult: string;
  /** Whether the group fits if it may preempt. Set only if the node is exhausted. */
  preempts?: boolean;
  boundary?: Boundary;
}

/** Describes how Plimsoll's result differs from Nomad's. Returns undefined if they agree. */
export function compare(
  { nomadResult, preempts, boundary }: Pair,
  { reasons, preemption }: Candidate,
): string | undefined {
  const messages = reasons.map(({ message }) => message).join(" ");
  if (reasons.some(({ kind }) => kind === "unknown")) return messages;
  const plimsollResult = toNomadResult(reasons.at(0));
  if (plimsollResult !== nomadResult)
    return `Nomad says “${nomadResult}”, and Plimsoll says “${plimsollResult}”: ${messages}`;
  if (boundary?.certain && !hasExpectedShortfall(boundary, reasons))
    return `it should be short of ${boundary.kind} by ${boundary.short}: ${messages}`;
  const outcome = preemption?.outcome;
  if (preempts !== undefined && outcome !== "may_work" && preempts !== (outcome === "would_work"))
    return `with preemption it ${preempts ? "fits" : "does not fit"}, and Plimsoll says ${outcome}: ${messages}`;
}

/** Returns the rules that a pair exercises, so that the test can check that it has covered each rule. */
export function exercisedRules({ boundary, preempts }: Pair, { reasons, preemption }: Candidate): string[] {
  return [
    reasons.at(0)?.kind ?? FITS,
    ...(boundary && hasExpectedShortfall(boundary, reasons) ? [`${boundary.kind} short by ${boundary.short}`] : []),
    ...(preemption && preempts !== undefined ? [`preemption: ${preemption.outcome}`] : []),
  ];
}

function toNomadResult(reason?: Reason): string {
  if (!reason) return FITS;
  if (!reason.nomad_key) return NOT_CONSIDERED;
  // Nomad only notices a missing host network in the mode "none" when it assigns ports.
  const isExhaustion = EXHAUSTED_KINDS.includes(reason.kind) || reason.nomad_key.startsWith("network: ");
  return `${isExhaustion ? "exhausted" : "filtered"}: ${reason.nomad_key}`;
}

const hasExpectedShortfall = (boundary: Boundary, reasons: Reason[]) =>
  (reasons.find(({ kind }) => kind === boundary.kind)?.short ?? 0) === boundary.short;
