package standin

import static org.codehaus.groovy.ast.tools.GeneralUtils.args
import static org.codehaus.groovy.ast.tools.GeneralUtils.block
import static org.codehaus.groovy.ast.tools.GeneralUtils.callX
import static org.codehaus.groovy.ast.tools.GeneralUtils.constX
import static org.codehaus.groovy.ast.tools.GeneralUtils.stmt

import org.codehaus.groovy.ast.ClassHelper
import org.codehaus.groovy.ast.ClassNode
import org.codehaus.groovy.ast.CodeVisitorSupport
import org.codehaus.groovy.ast.ConstructorNode
import org.codehaus.groovy.ast.MethodNode
import org.codehaus.groovy.ast.expr.DeclarationExpression
import org.codehaus.groovy.ast.expr.EmptyExpression
import org.codehaus.groovy.ast.expr.Expression
import org.codehaus.groovy.ast.stmt.TryCatchStatement
import org.codehaus.groovy.classgen.GeneratorContext
import org.codehaus.groovy.control.CompilePhase
import org.codehaus.groovy.control.SourceUnit
import org.codehaus.groovy.control.customizers.CompilationCustomizer

/**
 * Holds the library and the pipelines to two rules of Jenkins's interpreter while they run: a @NonCPS
 * method or a constructor calls no step and no ordinary method, and an ordinary method's variables
 * can be serialized.
 */
class CpsRules extends CompilationCustomizer {
    CpsRules() { super(CompilePhase.CANONICALIZATION) }

    @Override
    void call(SourceUnit source, GeneratorContext context, ClassNode type) {
        for (MethodNode method : type.methods + (type.script ? [] : type.declaredConstructors)) {
            if (method instanceof ConstructorNode || method.annotations.any { it.classNode.nameWithoutPackage == 'NonCPS' }) {
                method.code = block(stmt(hook('nest', constX(1))), new TryCatchStatement(method.code, stmt(hook('nest', constX(-1)))))
            } else if (method.lineNumber > 0 || method.name == 'run') {
                method.code.visit(new Variables())
                method.code = block(stmt(hook('transformed', constX(type.name + '.' + method.name))), method.code)
            }
        }
    }

    static class Variables extends CodeVisitorSupport {
        @Override
        void visitDeclarationExpression(DeclarationExpression declaration) {
            declaration.rightExpression.visit(this)
            if (!(declaration.rightExpression instanceof EmptyExpression)) {
                declaration.rightExpression = CpsRules.hook('saved', declaration.rightExpression)
            }
        }
    }

    static Expression hook(String name, Expression argument) { return callX(ClassHelper.make(CpsRules), name, args(argument)) }

    static void nest(int change) { Branch.current().plain += change }

    static void transformed(String what) {
        if (Branch.current().plain > 0) {
            throw new IllegalStateException("${what} was called from @NonCPS code")
        }
    }

    static Object saved(Object value) {
        bytes(value)
        return value
    }

    static byte[] bytes(Object value) {
        ByteArrayOutputStream buffer = new ByteArrayOutputStream()
        new ObjectOutputStream(buffer).withStream { it.writeObject(value) }
        return buffer.toByteArray()
    }
}
