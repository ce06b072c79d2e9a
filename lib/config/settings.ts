import { native, type Profile } from '../platform/binding.js';
import type { Options } from './table.js';

/** The options of one socket or server, complete. */
export class Settings {
  #profile: Profile | undefined;

  constructor(
    readonly options: Readonly<Options>,
    /** Transports that a socket names itself win over a rule file. */
    readonly followsRules: boolean,
  ) {}

  get profile(): Profile {
    this.#profile ??= native.createProfile(this.options);
    return this.#profile;
  }
}
