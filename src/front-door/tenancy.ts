import type { RequestInfo } from '../kube/request/request-info.ts';
import type { UserInfo } from '../kube/user-info.ts';
import type { Policy } from '../policy/policy.ts';
import type { Payer } from '../policy/tenant.ts';
import { Tenancy } from '../tenancy/tenancy.ts';
import type { Backends } from './backends.ts';
import { isControlPlane, reserveFor, withReserves } from './reserves.ts';

/** Who pays when the control plane passes through the proxy too. */
export class FrontDoorTenancy extends Tenancy {
  constructor(private readonly backends: Pick<Backends, 'has'>) {
    super();
  }

  /** Nothing can go around, so there is no direct traffic to look for. */
  override setPolicyInSlices(policy: Policy): Promise<void> {
    return super.setPolicyInSlices({ ...withReserves(policy), directTraffic: 'ignore' });
  }

  override payerFor(
    user: UserInfo | undefined,
    impersonated: UserInfo | undefined,
    request: RequestInfo,
    sourceAddress = '',
  ): Payer {
    const payer = super.payerFor(user, impersonated, request);
    // Whoever acts as someone else does that one's work.
    if (user === undefined || impersonated) return payer;
    const name = reserveFor(user, request, this.backends.has(user));
    const reserve = name && this.tenantNamed(name);
    const { namespace } = request;
    const [served] =
      namespace !== '' && isControlPlane(user)
        ? this.index.holdersOf(namespace, this.namespaceNamed(namespace))
        : [];
    if (!reserve) return served ? { ...payer, onBehalfOf: served } : payer;
    const onBehalfOf = served ?? payer.tenant;
    const flow = name === 'system:health' ? sourceAddress : user.username;
    const brakedWith = name === 'system:callbacks' ? payer.limitedBy : reserve;
    return { ...payer, tenant: reserve, limitedBy: reserve, flow, onBehalfOf, brakedWith };
  }
}
