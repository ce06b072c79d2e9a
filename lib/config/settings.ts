import type { Profile } from '../platform/binding.js';
import { policy } from '../platform/policy.js';
import { programNames } from './program.js';
import { rulesAt } from './rules.js';
import type { Options } from './table.js';

/** The options of one socket or server, complete. */
export class Settings {
  #profile: Profile | undefined;

  constructor(
    readonly options: Readonly<Options>,
    /** Transports that a socket names itself win over a rule file. */
    readonly followsRules: boolean,
  ) {}

  /** The rule file that applies, if any does. */
  get ruleFile(): string | null {
    return this.followsRules ? this.options.rules : null;
  }

  get profile(): Profile {
    this.#profile ??= this.ruleFile
      ? policy.createProfile(this.options, rulesAt(this.ruleFile), programNames())
      : policy.createProfile(this.options);
    return this.#profile;
  }
}
