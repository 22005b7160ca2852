task: persona_audit_memory_privacy
class: !function persona_audit.harness._task.AuditTask
