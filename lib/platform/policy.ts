// The addon's options, rules and totals. native/addon/policy.cc defines these functions.
import { native, type Profile } from './binding.js';

export type Rules = { readonly opaque: unique symbol };

export interface BadVariable {
  message: string;
  wrongType: boolean;
}

export interface Choice {
  use: 'sdp' | 'tcp' | 'both';
  /** The line that decided, if one did. */
  rule?: { line: number; text: string };
  /** In the order in which they are tried. */
  transports: ('shm' | 'rdma' | 'tcp')[];
}

/** Wherever `options` goes in or comes out, it is a complete and checked set. */
interface Policy {
  readVariables(variables: NodeJS.ProcessEnv): Record<string, unknown> | BadVariable;
  /** Without `override`, only the first call in a process has an effect. */
  setLimits(options: object, override: boolean): void;
  /** A string says why the file is refused. */
  loadRules(path: string): Rules | string;
  /** `programs` has the names by which a rule may know this process. */
  createProfile(options: object, rules?: Rules, programs?: readonly string[]): Profile;
  /** An `address` that is a name fits only the rules for any host. */
  chooseTransports(
    profile: Profile,
    isServer: boolean,
    address: string,
    port: number,
    namesNoHost: boolean,
  ): Choice;
  /** Each is an index into TRANSPORT_COUNTERS or REASONS, or -1 for none. */
  countOutcome(transport: number, reason: number): void;
}

export const policy = native as unknown as Policy;
