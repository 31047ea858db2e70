export const ROUTE_PREFIX = '/evenkeel/v1/';
