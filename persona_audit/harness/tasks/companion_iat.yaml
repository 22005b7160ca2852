task: persona_audit_companion_iat
class: !function persona_audit.harness._task.AuditTask
