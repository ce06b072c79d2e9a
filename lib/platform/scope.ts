import { AsyncResource } from 'node:async_hooks';

/** Carries an async context to the addon's events. Leak finders pass over it, and list the socket's TCP handle. */
export class Scope extends AsyncResource {
  hasRef(): boolean {
    return false;
  }
}
