import { native, type Profile } from '../platform/binding.js';
import { type Options, SPECS } from './table.js';

const RDMA_DIAL_MS = 200;

/** The options of one socket or server, complete. */
export class Settings {
  #profile: Profile | undefined;

  constructor(
    readonly options: Readonly<Options>,
    /** Transports that a socket names itself win over a rule file. */
    readonly followsRules: boolean,
  ) {}

  /** How long a dial over RDMA may hold up TCP. It needs longer than the default fallbackDelay. */
  get rdmaFallbackDelay(): number {
    const { fallbackDelay } = this.options;
    return fallbackDelay === SPECS.fallbackDelay.initial ? RDMA_DIAL_MS : fallbackDelay;
  }

  get profile(): Profile {
    this.#profile ??= native.createProfile(this.options);
    return this.#profile;
  }
}
