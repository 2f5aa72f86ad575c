"""The adapters that ship with Syncpoint. They use only `syncpoint.adapter`."""
